import pytest
import torch

from lm.model.config import GPTConfig
from lm.model.gpt import GPT
from lm.training.tokenization import train_bpe_transcript
from tests.support.factories import make_history

WINDOW = 64


@pytest.fixture(scope="session")
def transcript():
    messages = make_history().messages
    return train_bpe_transcript(messages, [1, 2, 3], 400, WINDOW)


@pytest.fixture
def model(transcript):
    """A GPT with grouped-query attention. All weights are random, so each affects the output."""
    torch.manual_seed(0)
    model = GPT(GPTConfig(transcript.tokenizer.get_vocab_size(), 32, 2, 4, 2, 48, WINDOW, 16))
    for weight in model.parameters():
        torch.nn.init.normal_(weight, mean=weight.dim() == 1, std=0.3)
    return model.eval()
