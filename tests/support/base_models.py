"""Tiny base models in Hugging Face format, with random weights and a small BPE tokenizer."""

import torch
from tokenizers import Regex, Tokenizer, decoders, models, pre_tokenizers, trainers
from transformers import AutoConfig, AutoModelForCausalLM

from tests.support.factories import WORDS

MODEL_DIMENSIONS = {
    "vocab_size": 400,
    "hidden_size": 32,
    "intermediate_size": 48,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 128,
}


def save_base_model(
    directory, family="llama", shard="1GB", std=0.2, words=WORDS, **config_overrides
):
    torch.manual_seed(0)
    model = AutoModelForCausalLM.from_config(
        AutoConfig.for_model(family, **MODEL_DIMENSIONS | config_overrides)
    )
    for name, weight in model.named_parameters():
        torch.nn.init.normal_(weight, mean="norm" in name, std=std)
    model.save_pretrained(directory, max_shard_size=shard)

    build_base_tokenizer(family, words).save(str(directory / "tokenizer.json"))
    return directory


def build_base_tokenizer(family, words=WORDS):
    """Train a byte-level BPE on `words`. For Qwen, newlines attach to preceding punctuation."""
    tokenizer = Tokenizer(models.BPE())
    split_pattern = r" ?\w+| ?[^\s\w]+\n*|\s" if "qwen" in family else r" ?\w+| ?[^\s\w]+|\s"
    byte_level = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    split = pre_tokenizers.Split(Regex(split_pattern), "isolated")
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence([split, byte_level])
    tokenizer.decoder = decoders.ByteLevel()
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(
        vocab_size=399, initial_alphabet=alphabet, special_tokens=["<s>"], show_progress=False
    )
    tokenizer.train_from_iterator([f" {word} {word.upper()}?\n" for word in words], trainer)
    return tokenizer
