"""The gateway: pass a chat to the model, and return its answer with a verdict."""
