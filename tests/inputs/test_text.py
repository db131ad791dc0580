"""A text becomes token inputs, and a decoder writes on from it as onnxruntime would."""

import gc
import json
import sys
import weakref

import numpy as np
import onnx
import pytest

import onnx_inspect as oi
from language_models import PROMPT, decoder, greedy, save_tokenizer
from onnx_inspect.api.generation import decode
from onnx_inspect.cli import main
from oracle import parse
from terminal import opened


@pytest.fixture
def tokenizer(tmp_path):
    return save_tokenizer(tmp_path / "tokenizer.json")


def lists(session):
    return {name: value.tolist() for name, value in session.inputs.items()}


def test_all_that_goes_with_the_tokens_follows_without_a_warning(tokenizer):
    session = oi.open(decoder(merged=True), text=PROMPT, tokenizer=tokenizer)
    assert lists(session) == {
        "input_ids": [[0, 1, 2]],
        "position_ids": [[0, 1, 2]],
        "attention_mask": [[1, 1, 1]],
        "past_key": [[]],
        "use_cache_branch": [False],
    }
    assert oi.diagnose(session).findings == session.feed.generated == ()
    assert [session.tokenizer.text_of(id) for id in (1, 99)] == [" cat", "<99>"]


def test_a_fixed_length_is_padded_and_masked(tokenizer):
    model = parse("""g (int32[2,5] tokens, int32[2,5] token_type_ids, bool[2,5] padding_mask)
        => (int32[2,5] y) { y = Add(tokens, token_type_ids) }""")
    assert lists(oi.open(model, text=PROMPT, tokenizer=tokenizer)) == {
        "tokens": [[0, 1, 2, 11, 11]] * 2,
        "token_type_ids": [[0] * 5] * 2,
        "padding_mask": [[False, False, False, True, True]] * 2,
    }


@pytest.mark.parametrize("inputs", [{}, {"encoder_hidden_states": np.ones((1, 9, 4), np.float32)}])
def test_an_empty_cache_does_not_empty_the_encoder(inputs, tokenizer):
    model = parse("""g (int64[batch,seq] input_ids, float[batch,source,4] encoder_hidden_states,
        float[batch,past,4] past_decoder_key, float[batch,source,4] past_encoder_key,
        bool[1] use_cache_branch) => (int64[batch,seq] y) { y = Neg(input_ids) }""")
    fed = oi.open(model, inputs, text=PROMPT, tokenizer=tokenizer).inputs
    assert fed["past_decoder_key"].size == 0 < fed["encoder_hidden_states"].size
    assert fed["past_encoder_key"].shape == fed["encoder_hidden_states"].shape


def test_a_length_may_come_before_the_batch(tokenizer):
    model = parse("g (int64[seq,batch] src) => (int64[seq,batch] y) { y = Neg(src) }")
    assert lists(oi.open(model, text=PROMPT, tokenizer=tokenizer)) == {"src": [[0], [1], [2]]}


@pytest.mark.parametrize(
    ("form", "direction"),
    [
        ({}, "left"),
        ({"merged": True}, "right"),
        ({"mask": '"past + 1"'}, "right"),
        ({"length": 1, "mask": '"past + 1"'}, "right"),
        ({"cache": False}, "right"),
        ({"cache": False, "length": 8}, "right"),
        ({"cache": False, "length": 8}, "left"),
        ({"length": 8, "mask": "total"}, "right"),
    ],
    ids=str,
)
def test_each_form_of_decoder_writes_what_onnxruntime_does(form, direction, tmp_path):
    tokenizer = save_tokenizer(tmp_path / "tokenizer.json", direction=direction)
    report = oi.generate(oi.open(decoder(**form), text=PROMPT, tokenizer=tokenizer), 6)
    assert (report.tokens, report.text) == greedy(6)
    assert len(set(report.tokens)) > 2
    assert report.findings == ()


def test_only_the_cache_outlives_a_run(tokenizer):
    session, runs = oi.open(decoder(), text=PROMPT, tokenizer=tokenizer), []

    def run():
        runs.append(weakref.ref(session.debugger.machine))
        return oi.diagnose(session)

    report = decode(session, 4, None, run)
    gc.collect()
    assert [machine() is None for machine in runs] == [True, True, True, False]
    assert len(report.tokens) == 4
    assert session.inputs["input_ids"].shape == (1, 1)
    assert session.inputs["past_key"].shape == (1, 5, 4)


def test_generating_again_or_from_a_new_text_starts_afresh(tokenizer):
    session = oi.open(decoder(merged=True), text="a dog", tokenizer=tokenizer)
    oi.generate(session, 3)
    oi.set_inputs(session, text=PROMPT)
    assert oi.generate(session, 3).tokens == greedy(3)[0]
    oi.set_inputs(session, seed=1)
    assert oi.generate(session, 4).tokens == greedy(4)[0]


def test_a_fault_names_its_token(tokenizer):
    report = oi.generate(oi.open(decoder(positions=5), text=PROMPT, tokenizer=tokenizer), 6)
    (fault,), (tokens, text) = report.faults, greedy(3)
    assert (fault.node, report.tokens) == ("place", tokens)
    assert fault.message.startswith(f"while generating token 4, after '{PROMPT}{text}': ")


def test_the_command(tokenizer, tmp_path, capsys):
    onnx.save(decoder(), model := tmp_path / "model.onnx")
    words = ["run", str(model), "--text", PROMPT, "--tokenizer", str(tokenizer), "--generate", "4"]
    assert main(words) == 0
    assert PROMPT + greedy(4)[1] in capsys.readouterr().out
    assert main([*words, "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["generated_text"] == greedy(4)[1]


def test_a_text_wins_over_a_file(tokenizer, tmp_path):
    np.savez(file := tmp_path / "inputs.npz", **oi.open(decoder()).inputs)
    session = oi.open(decoder(), file, text=PROMPT, tokenizer=tokenizer)
    assert oi.generate(session, 3).tokens == greedy(3)[0]


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (decoder(), {"tokenizer": None}, "needs the model's tokenizer"),
        (decoder(), {"tokenizer": "lost.json"}, "lost.json does not exist"),
        (decoder(), {"tokenizer": __file__}, "is not a tokenizer.json"),
        (decoder(), {"text": None}, "needs a text"),
        (decoder(), {"text": ""}, "has no tokens"),
        (decoder(), {"text": "zebra"}, "cannot encode"),
        (decoder(), {"inputs": {"input_ids": [[1]]}}, "both as a value and as a text"),
        (decoder(), {"inputs": {"position_ids": [[0, 1, 2]]}}, "changes with each token"),
        (decoder(cache=False, length=2), {}, "has 3 tokens, and 'input_ids' takes 2"),
        (decoder(cache=False, length=4), {}, "at most 2 can be generated"),
        (parse("g (float[2] x) => (float[2] y) { y = Neg(x) }"), {}, "nowhere to go"),
        (parse("g (int64[1,n] x) => (int64[1,n] y) { y = Neg(x) }"), {}, "this is no decoder"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refusals(model, options, message, tokenizer):
    with pytest.raises(oi.InspectError, match=message):
        oi.generate(oi.open(model, **{"text": PROMPT, "tokenizer": tokenizer} | options), 3)


def test_a_missing_library_gives_the_command_that_installs_it(tokenizer, monkeypatch):
    monkeypatch.setitem(sys.modules, "tokenizers", None)
    with pytest.raises(oi.InspectError, match="-m pip install tokenizers"):
        oi.open(decoder(), text=PROMPT, tokenizer=tokenizer)


async def test_the_screen_takes_a_text_and_generates(tokenizer, monkeypatch):
    monkeypatch.chdir(tokenizer.parent)
    async with opened(decoder()) as terminal:
        await terminal.answer("i", "tokenize")
        await terminal.press(*PROMPT, "tab", *tokenizer.name, "enter")
        assert terminal.session.inputs["input_ids"].tolist() == [[0, 1, 2]]
        await terminal.answer(":", "generate text")
        await terminal.press("tab", "tab", "4", "enter")
        assert PROMPT + greedy(4)[1] in terminal.text
