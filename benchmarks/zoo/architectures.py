"""The PyTorch architectures, each tiny and with random weights. Nothing is downloaded."""

from collections.abc import Callable
from dataclasses import dataclass, field

import torch
import transformers
from torch import nn

from zoo import networks

VOCABULARY = 64
SIZES = {
    "tall": 64,
    "wide": 64,
    "batch": 2,
    "tokens": 7,
    "targets": 5,
    "past": 3,
    "time": 9,
    "samples": 200,
}
SIZES |= {"height": 32, "width": 32}


@dataclass
class Architecture:
    """An axis with a name is exported as free. `pinned` has those that fit at one size only."""

    build: Callable[[], nn.Module]
    shapes: dict[str, tuple]
    pinned: dict[str, int] = field(default_factory=dict)

    def model(self):
        """The usual zero biases and unit gains would hide faults, so every weight is drawn."""
        torch.manual_seed(0)
        model = self.build().eval().requires_grad_(False)
        for weight in model.parameters():
            if weight.ndim > 1:
                weight.normal_(0, weight[0].numel() ** -0.5)
            else:
                weight.add_(0.1 * torch.randn_like(weight))
        # Without fitting statistics, the signal of a deep network fades before its output.
        for module in model.modules():
            if isinstance(module, nn.BatchNorm2d):
                module.train().momentum = 1.0
        with torch.random.fork_rng():
            model(*self.inputs().values())
        return model.eval()

    def inputs(self, growth=1):
        sizes = {name: size * growth for name, size in SIZES.items()} | self.pinned
        shapes = {name: [sizes.get(a, a) for a in axes] for name, axes in self.shapes.items()}
        return {name: draw(name, shape) for name, shape in shapes.items()}

    def free_axes(self):
        return {
            name: {place: axis for place, axis in enumerate(axes) if isinstance(axis, str)}
            for name, axes in self.shapes.items()
        }


def draw(name, shape):
    if name.endswith("_ids"):
        return torch.randint(3, VOCABULARY, shape)
    if name.endswith("_mask"):
        mask = torch.ones(shape, dtype=torch.int64)
        mask[-1, -2:] = 0
        return mask
    return torch.randn(shape)


class Positional(nn.Module):
    """A transformers model that takes its inputs in order, and gives only tensors."""

    def __init__(self, model, names):
        super().__init__()
        self.model, self.names = model, names

    def forward(self, *inputs):
        result = self.model(**dict(zip(self.names, inputs, strict=True)))
        return tuple(value for value in result.values() if isinstance(value, torch.Tensor))


class Cached(Positional):
    """A decoder of one layer that takes its keys and values, and gives them back longer."""

    def forward(self, input_ids, keys, values):
        cache = transformers.DynamicCache()
        cache.update(keys, values, 0)
        logits = self.model(input_ids, past_key_values=cache, use_cache=True).logits
        return logits, cache.layers[0].keys, cache.layers[0].values


def library(name, shapes, settings, pinned=None, wrapper=Positional):
    def build():
        kind = getattr(transformers, name)
        return wrapper(kind(kind.config_class(**settings)), list(shapes))

    return Architecture(build, shapes, pinned or {})


TEXT = {"input_ids": ("batch", "tokens"), "attention_mask": ("batch", "tokens")}
TRANSLATION = TEXT | {"decoder_input_ids": ("batch", "targets")}
CACHE = {"input_ids": ("batch", "tokens")}
CACHE |= dict.fromkeys(["past_keys", "past_values"], ("batch", 2, "past", 8))
IMAGE = {"pixel_values": ("batch", 3, "height", "width")}
ROWS, SQUARE = {"x": ("batch", 6)}, {"height": 32, "width": 32}

LAYER = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
LAYER |= {"intermediate_size": 32}
WORDS = {"vocab_size": VOCABULARY, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
WORDS |= {"use_cache": False}
ENCODER = LAYER | WORDS | {"max_position_embeddings": 512}
DECODER = ENCODER | {"num_key_value_heads": 2, "head_dim": 8}
GPT = WORDS | {"n_embd": 16, "n_layer": 1, "n_head": 2}
BOTH = WORDS | {"d_model": 16, "decoder_start_token_id": 1}
for side in "encoder", "decoder":
    BOTH |= {f"{side}_layers": 1, f"{side}_attention_heads": 2, f"{side}_ffn_dim": 32}
PATCHES = LAYER | {"image_size": 32, "patch_size": 8}
STAGES = {"hidden_sizes": [8, 16], "depths": [1, 1]}
WAVE = LAYER | {"conv_dim": (8, 8), "conv_stride": (5, 2), "conv_kernel": (10, 3)}
WAVE |= {"num_conv_pos_embeddings": 8, "num_conv_pos_embedding_groups": 2}

ARCHITECTURES = {
    "lstm": Architecture(
        lambda: networks.Recurrent(nn.LSTM, bidirectional=True, batch_first=True),
        {"x": ("batch", "time", 6)},
    ),
    "gru": Architecture(lambda: networks.Recurrent(nn.GRU), {"x": ("time", "batch", 6)}),
    "unet": Architecture(networks.UNet, IMAGE),
    "detector": Architecture(networks.Detector, IMAGE),
    "recogniser": Architecture(
        networks.Recogniser, {"x": ("batch", 1, "height", "width")}, {"height": 48}
    ),
    "polar": Architecture(networks.Polar, ROWS),
    "policy": Architecture(networks.MaskedPolicy, ROWS),
    "upscaler": Architecture(networks.Upscaler, IMAGE),
    "bert": library("BertModel", TEXT, ENCODER | {"num_hidden_layers": 2}),
    "roberta": library("RobertaForSequenceClassification", TEXT, ENCODER),
    "distilbert": library(
        "DistilBertForMaskedLM",
        TEXT,
        WORDS | {"dim": 16, "n_layers": 1, "n_heads": 2, "hidden_dim": 32},
    ),
    "albert": library("AlbertModel", TEXT, ENCODER | {"embedding_size": 8}),
    "deberta": library("DebertaV2Model", TEXT, ENCODER | {"relative_attention": True}),
    "gpt2": library("GPT2LMHeadModel", TEXT, GPT),
    "llama": library("LlamaForCausalLM", TEXT, DECODER | {"num_key_value_heads": 1}),
    "neox": library("GPTNeoXForCausalLM", TEXT, ENCODER),
    "gpt2_cached": library("GPT2LMHeadModel", CACHE, GPT, wrapper=Cached),
    "qwen2_cached": library("Qwen2ForCausalLM", CACHE, DECODER, wrapper=Cached),
    "t5": library(
        "T5EncoderModel",
        TEXT,
        WORDS | {"d_model": 16, "d_kv": 8, "d_ff": 32, "num_layers": 1, "num_heads": 2},
    ),
    "bart": library("BartModel", TRANSLATION, BOTH),
    "vit": library("ViTForImageClassification", IMAGE, PATCHES, SQUARE),
    "clip": library("CLIPVisionModel", {"pixel_values": ("batch", 3, 32, 32)}, PATCHES),
    "resnet": library("ResNetForImageClassification", IMAGE, STAGES | {"embedding_size": 8}),
    "convnext": library("ConvNextModel", IMAGE, STAGES | {"num_stages": 2}),
    "segformer": library(
        "SegformerForSemanticSegmentation",
        IMAGE,
        STAGES
        | {"num_encoder_blocks": 2, "sr_ratios": [2, 1], "num_attention_heads": [1, 2]}
        | {"patch_sizes": [7, 3], "strides": [4, 2], "mlp_ratios": [2, 2]}
        | {"decoder_hidden_size": 8},
    ),
    "mobilevit": library(
        "MobileViTForImageClassification",
        {"pixel_values": ("batch", 3, "tall", "wide")},
        {"hidden_sizes": [8, 8, 8], "neck_hidden_sizes": [4, 4, 8, 8, 8, 8, 16]}
        | {"num_attention_heads": 2, "image_size": 64, "expand_ratio": 2.0},
    ),
    "videomae": library(
        "VideoMAEModel",
        {"pixel_values": ("batch", "frames", 3, "height", "width")},
        PATCHES | {"num_frames": 4},
        SQUARE | {"frames": 4},
    ),
    "ast": library(
        "ASTForAudioClassification",
        {"input_values": ("batch", "frames", "bins")},
        LAYER | {"max_length": 50, "num_mel_bins": 26},
        {"frames": 50, "bins": 26},
    ),
    "wav2vec2": library("Wav2Vec2ForCTC", {"input_values": ("batch", "samples")}, WAVE),
    "whisper": library(
        "WhisperModel",
        {"input_features": ("batch", 8, 24)}
        | dict.fromkeys(["decoder_input_ids", "decoder_attention_mask"], ("batch", "targets")),
        BOTH | {"num_mel_bins": 8, "max_source_positions": 12},
    ),
}
