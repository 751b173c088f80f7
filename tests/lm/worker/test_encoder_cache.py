import asyncio
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import aclosing

import pytest
import torch
from aiohttp.test_utils import TestServer
from transformers import BertConfig, BertModel, BertTokenizer

from lm.errors import UserError
from lm.memory.index import unpack_embeddings
from lm.worker import encoder_cache
from lm.worker.client import WorkerClient
from lm.worker.server import WorkerServer
from tests.support.factories import WORDS


async def test_embeddings_are_mean_pooled_and_keep_input_order(tmp_path):
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *WORDS]
    tokenizer = BertTokenizer(vocab={token: id_ for id_, token in enumerate(tokens)})
    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "intermediate_size": 32, "num_attention_heads": 2}
    model = BertModel(BertConfig(vocab_size=len(tokens), num_hidden_layers=1, **sizes)).eval()
    name = str(tmp_path / "encoder")
    tokenizer.save_pretrained(name)
    texts = [" ".join(WORDS[index % 7 :][: 1 + index % 4]) for index in range(40)]
    async with (
        TestServer(WorkerServer(tmp_path / "models", "x").create_app()) as server,
        aclosing(WorkerClient(str(server.make_url("")), "x")) as worker,
    ):
        with pytest.raises(UserError, match="does not have the encoder"):
            await worker.embed_texts(name, texts)
        with pytest.raises(UserError, match="has no config"):
            await worker.fetch_encoder(name)
        model.save_pretrained(name)
        await worker.fetch_encoder(name)
        shutil.rmtree(name)
        await worker.fetch_encoder(name)  # already stored
        assert len(await worker.embed_texts(name, ["", "\ud83d", "tea " * 999])) == 3
        vectors = unpack_embeddings(await worker.embed_texts(name, texts))
    for text, vector in zip(texts, vectors, strict=True):
        mean = model(**tokenizer(text, return_tensors="pt")).last_hidden_state[0].mean(0)
        assert torch.cosine_similarity(mean, torch.tensor(vector).float(), dim=0) > 0.999


async def test_bulk_embedding_waits_for_replies_and_query_embedding_does_not(tmp_path, monkeypatch):
    monkeypatch.setattr(encoder_cache, "IDLE_TIMEOUT_SECONDS", 600)
    idle, batches = asyncio.Event(), []
    with ThreadPoolExecutor(1) as executor:
        cache = encoder_cache.EncoderCache(tmp_path, executor, idle)
        cache._embed_batch = lambda _, texts: batches.append(texts) or [t.encode() for t in texts]
        indexing = asyncio.create_task(
            cache.embed_texts("any", ["a"] * encoder_cache.MIN_BULK_TEXTS)
        )
        for _ in range(3):
            assert await cache.embed_texts("any", ["b"]) == b"b"
        assert batches == [["b"]] * 3
        idle.set()
        assert await indexing == b"a" * encoder_cache.MIN_BULK_TEXTS
