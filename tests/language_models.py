"""A tiny tokenizer and tiny decoders, whose every score depends on all the tokens before it."""

import numpy as np
from onnx import numpy_helper
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

from oracle import parse, run_onnxruntime

WORDS = ["the", "cat", "sat", "on", "a", "mat", "and", "dog", "ran", "off", "far", "<pad>"]
PROMPT, PROMPT_IDS = "the cat sat", [0, 1, 2]


def save_tokenizer(path, **padding):
    """As in many published files, padding and truncation are on."""
    vocabulary = {w if w == "<pad>" else f"\u2581{w}": id for id, w in enumerate(WORDS)}
    tokenizer = Tokenizer(models.WordLevel(vocabulary))
    tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.Metaspace(), decoders.Metaspace()
    tokenizer.enable_padding(length=32, pad_id=WORDS.index("<pad>"), **padding)
    tokenizer.enable_truncation(2)
    tokenizer.save(str(path))
    return path


def decoder(cache=True, length="seq", mask=None, merged=False, positions=16):
    mask = mask or ('"past + seq"' if cache else length)
    past = "float[batch,past,4] past_key" if cache else ""
    flag = "bool[1] use_cache_branch" if merged else ""
    join = "Concat <axis=1> (past_key, x)" if cache else "Identity(x)"
    if merged:
        join = f"""If(use_cache_branch) <then_branch = a () => (float[?,?,4] p) {{ p = {join} }},
            else_branch = b () => (float[?,?,4] q) {{ q = Identity(x) }}>"""
    inputs = [f"int64[batch,{length}] {name}" for name in ("input_ids", "position_ids")]
    inputs += filter(None, [f"int64[batch,{mask}] attention_mask", past, flag])
    model = parse(f"""
        g ({", ".join(inputs)}) => (float[batch,?,4] present_key, float[batch,?,12] logits)
        <int64 one = {{1}}, int64[1] axis = {{1}}, int64[1] last = {{2}}, int64[1] end = {{99}}> {{
            word = Gather(words, input_ids)
            [place] at = Gather(places, position_ids)
            x = Add(word, at)
            present_key = {join}
            weights = Cast <to=1> (attention_mask)
            column = Unsqueeze(weights, last)
            seen = Mul(present_key, column)
            sums = CumSum(seen, one)
            count = Shape <start=1> (input_ids)
            start = Neg(count)
            new = Slice(sums, start, end, axis)
            waves = Sin(new)
            logits = MatMul(waves, head)
        }}""")
    for name, shape in {"words": (12, 4), "places": (positions, 4), "head": (4, 12)}.items():
        weight = np.random.default_rng(len(name)).standard_normal(shape, np.float32)
        model.graph.initializer.append(numpy_helper.from_array(weight, name))
    return model


def greedy(count):
    """What a plain loop over onnxruntime adds to the prompt: the tokens, and their text."""
    model, ids = decoder(cache=False), list(PROMPT_IDS)
    for _ in range(count):
        row = np.array([ids])
        positions = np.arange(len(ids))[None]
        feed = {"input_ids": row, "position_ids": positions, "attention_mask": np.ones_like(row)}
        ids.append(int(run_onnxruntime(model, feed)[1][0, -1].argmax()))
    new = ids[len(PROMPT_IDS) :]
    return tuple(new), "".join(f" {WORDS[id]}" for id in new).replace(" <pad>", "<pad>")
