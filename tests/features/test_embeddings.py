import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from huggingface_hub import hf_hub_download

from stacking import Linear, Stack, StackingError, Stage, Text, load
from stacking.features.embeddings import EmbeddingModel, load_embedding_model
from synthetic_data import make_reviews

MODEL_NAME = "Xenova/all-MiniLM-L6-v2"


@pytest.fixture(scope="module")
def model_directory():
    try:
        hf_hub_download(MODEL_NAME, "onnx/model.onnx")
        return Path(hf_hub_download(MODEL_NAME, "tokenizer.json")).parent
    except OSError as error:
        pytest.skip(f"{MODEL_NAME} cannot be downloaded from the Hugging Face Hub: {error}")


@pytest.mark.usefixtures("model_directory")
def test_embeddings_of_paraphrases_are_closest():
    texts = ["The house is burning", "Buy milk", "A building is on fire"]
    vectors = load_embedding_model(MODEL_NAME).embed_texts(texts)
    assert vectors[0] @ vectors[2] > 0.5 > vectors[0] @ vectors[1]


def test_embedding_does_not_depend_on_batch(model_directory):
    model = load_embedding_model(str(model_directory))
    texts = ["red car", "word " * 600, "", "blue sky", "東京 🔥"]
    expected = [model.embed_texts([text])[0] for text in texts]
    np.testing.assert_allclose(model.embed_texts(texts), expected, atol=1e-5)


def test_stack_embeds_each_text_once_and_loads(model_directory, rng, tmp_path, monkeypatch):
    load_embedding_model(str(model_directory))
    embedded_texts = []
    embed_texts = EmbeddingModel.embed_texts

    def record_texts(model, texts):
        embedded_texts.extend(texts)
        return embed_texts(model, texts)

    monkeypatch.setattr(EmbeddingModel, "embed_texts", record_texts)
    table = pl.concat([make_reviews(rng, 55)] * 2)
    feature = Text("review", embeddings=str(model_directory))
    stack = Stack([Stage("s", "y", [Linear(penalty=0.1)])], ["y"], features=[feature])
    model = stack.fit(table.head(100), unlabelled=table.tail(10), jobs=1)
    expected = model.predict(table.tail(10))["y"]
    assert sorted(embedded_texts) == sorted(set(table["review"]))
    model.save(tmp_path)
    np.testing.assert_allclose(load(tmp_path).predict(table.tail(10))["y"], expected, atol=1e-4)


def test_text_rejects_changed_embedding_model(model_directory):
    feature = Text("note", embeddings=str(model_directory))
    table = pl.DataFrame({"note": ["one text"]})
    state = replace(feature.learn(table), embedding_model_hash="another")
    with pytest.raises(StackingError, match="have changed since the fit"):
        feature.apply(state, table)


def test_load_embedding_model_rejects_corrupt_network(model_directory, tmp_path):
    shutil.copy(model_directory / "tokenizer.json", tmp_path)
    (tmp_path / "model.onnx").write_bytes(b"corrupt")
    with pytest.raises(StackingError, match="cannot embed a text"):
        load_embedding_model(str(tmp_path))


def test_load_embedding_model_rejects_empty_directory(tmp_path):
    with pytest.raises(StackingError, match=r"tokenizer\.json"):
        load_embedding_model(str(tmp_path))
