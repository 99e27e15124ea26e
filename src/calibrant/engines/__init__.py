"""Code that runs models: the OpenAI, transformers and vLLM engines, the sentence encoder and the NLI model."""
