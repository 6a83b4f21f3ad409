"""The network, the model that predicts, and its file."""
