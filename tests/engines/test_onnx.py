"""The encoder and the NLI model in ONNX, beside PyTorch."""

import json
import sys
from pathlib import Path

import pytest
import torch
import transformers
from sentence_transformers import SentenceTransformer

from calibrant import CalibrantError
from calibrant.config import Settings
from calibrant.engines import encoder, nli
from calibrant.engines.encoder import Encoder
from calibrant.engines.nli import NliModel

ENCODER, NLI = Settings().encoder, Settings().nli
PREMISE = "The museum, which opened in 1911, is closed on Mondays."
CLAIMS = ["It opened in 1911.", "It is open every day.", "Entry is free."]
LONG = " ".join(f"Room {number} has {number * 7} paintings." for number in range(120))  # it is cut off
TEXTS = [*CLAIMS, "It is shut every day.", LONG, "", "  Wer hat's gebaut? 这座桥很长。\n ﬁne [SEP] [PAD] ① \u200b"]
PAIRS = [*((PREMISE, claim) for claim in TEXTS), (LONG, "Room 3 has 21 paintings.")]
SIZES = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2, "num_attention_heads": 2}


@pytest.fixture(autouse=True)
def on_a_cpu(monkeypatch):
    monkeypatch.setattr("calibrant.engines.onnx_network.has_gpu", lambda: False)


@pytest.fixture
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_ASSETS_CACHE", str(tmp_path / "assets"))
    return tmp_path / "assets"


def save_tiny(folder, kind, spread=0.2, dtype=torch.float32):
    """A classifier with random weights. It also serves as an encoder."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(ENCODER)
    tokenizer.save_pretrained(folder)
    config = transformers.AutoConfig.for_model(
        kind, vocab_size=len(tokenizer), max_position_embeddings=514, pad_token_id=0, initializer_range=spread, **SIZES
    )
    config.id2label = dict(enumerate(reversed(nli.RELATIONS)))
    torch.manual_seed(0)
    transformers.AutoModelForSequenceClassification.from_config(config).to(dtype).save_pretrained(folder)
    return str(folder)


def in_pytorch(name):
    return SentenceTransformer(name, device="cpu").encode(TEXTS, normalize_embeddings=True)


def test_the_default_encoder_agrees_with_pytorch():
    assert isinstance(encoder._load(ENCODER), encoder._OnnxEncoder)
    assert Encoder(ENCODER).encode(TEXTS) == pytest.approx(in_pytorch(ENCODER), abs=1e-5)


def test_the_default_nli_model_agrees_with_pytorch():
    expected = nli._CrossEncoder(NLI).relate(PAIRS)
    assert nli._OnnxCrossEncoder(NLI).relate(PAIRS) == pytest.approx(expected, abs=1e-4)
    in_int8 = NliModel(NLI).relate(PAIRS)
    assert in_int8[:3].argmax(axis=1).tolist() == [0, 2, 1]
    assert 1e-4 < abs(in_int8 - expected).max(axis=1).mean() < 0.05


@pytest.mark.parametrize(
    ("kind", "dtype"), [("bert", torch.bfloat16), ("roberta", torch.float16), ("xlm-roberta", torch.float32)]
)
def test_other_classifiers_agree_with_pytorch(tmp_path, own_cache, kind, dtype):
    name = save_tiny(tmp_path / kind, kind, dtype=dtype)
    assert nli._OnnxCrossEncoder(name).relate(PAIRS) == pytest.approx(nli._CrossEncoder(name).relate(PAIRS), abs=1e-4)


def test_an_encoder_of_ones_own_keeps_its_pooling_and_length(tmp_path, own_cache):
    own = SentenceTransformer(save_tiny(tmp_path / "base", "bert"))
    own.max_seq_length = 20
    own.save(name := str(tmp_path / "own"), create_model_card=False)
    pooling = Path(name, "1_Pooling/config.json")
    pooling.write_text(json.dumps(json.loads(pooling.read_text()) | {"pooling_mode": "cls"}))
    assert encoder._OnnxEncoder(name).encode(TEXTS) == pytest.approx(in_pytorch(name), abs=1e-5)

    pooling.write_text(pooling.read_text().replace("cls", "max"))
    assert Encoder(name).encode(TEXTS) == pytest.approx(in_pytorch(name), abs=1e-5)


def test_a_model_that_is_published_in_onnx_runs_as_it_is():
    vectors = Encoder("Xenova/all-MiniLM-L6-v2").encode(CLAIMS)  # it has no other weights
    assert vectors == pytest.approx(Encoder(ENCODER).encode(CLAIMS), abs=1e-5)


def test_a_fallback_to_pytorch_is_announced(tmp_path, caplog):
    name = save_tiny(tmp_path, "electra")
    Encoder(name).encode(CLAIMS)
    NliModel(name).relate(PAIRS[:1])
    assert caplog.text.count(f"{name} runs in PyTorch, which is slower on a CPU than ONNX, because it has no onnx") == 2


def test_a_light_install_names_the_remedy_for_a_model_that_needs_pytorch(tmp_path, monkeypatch):
    name = save_tiny(tmp_path, "electra")
    monkeypatch.setitem(sys.modules, "sentence_transformers", None)
    for run in (lambda: Encoder(name).encode(CLAIMS), lambda: NliModel(name).relate(PAIRS)):
        with pytest.raises(CalibrantError, match=r"needs PyTorch, because .* Install Calibrant with all"):
            run()


def test_a_model_that_eight_bits_ruin_is_refused(tmp_path, own_cache):
    NliModel(save_tiny(tmp_path / "calm", "bert", spread=0.02), precision="int8").relate(PAIRS)
    with pytest.raises(CalibrantError, match=r"changes its results too much.*nli_precision: float32"):
        NliModel(save_tiny(tmp_path / "touchy", "bert", spread=1.0), precision="int8").relate(PAIRS)


def test_new_weights_are_converted_anew_even_where_nothing_can_be_kept(tmp_path, own_cache, monkeypatch):
    before = nli._OnnxCrossEncoder(save_tiny(tmp_path / "model", "bert")).relate(PAIRS)
    name = save_tiny(tmp_path / "model", "bert", spread=0.3)
    after = nli._OnnxCrossEncoder(name).relate(PAIRS)
    assert abs(after - before).max() > 0.01
    monkeypatch.setattr("huggingface_hub.constants.HF_ASSETS_CACHE", f"{name}/config.json")  # which is no folder
    assert nli._OnnxCrossEncoder(name).relate(PAIRS) == pytest.approx(after)
