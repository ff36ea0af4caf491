"""Recordings, and the Hugging Face models that turn them into logits. Needs the extra `infer`."""
