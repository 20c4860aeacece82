"""The test kit: a scripted model, an editor and the `desk` fixture. Every pytest run imports this, so it is empty."""
