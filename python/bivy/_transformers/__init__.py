"""Imports Hugging Face's models of text, with their tokenizers."""
