"""Files that belong to a model: vocabularies, language models, hot words and replacements."""
