"""Random draws and batched linear algebra. Nothing here knows a model or waits for the host."""
