"""The Hugging Face models that turn recordings into logits. Needs the extra `infer`."""
