from ctpnet.cli import main

raise SystemExit(main())
