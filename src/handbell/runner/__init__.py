"""The runner's protocol: inputs, outputs, log commands."""
