from dataclasses import dataclass, field

import pytest
import torch
import torch.nn.functional as F
from safetensors.torch import save_file

from comfyui_inbetween.evaluation.cases import Assertion, Case, Words
from comfyui_inbetween.evaluation.entries import open_entries
from comfyui_inbetween.evaluation.methods import cross_fade
from comfyui_inbetween.evaluation.metrics import score
from comfyui_inbetween.evaluation.networks import NETWORKS, Networks
from support.checkpoints import Marks


@pytest.fixture(scope="module")
def case():
    return open_entries("demo", ["scene"], 1)[0][0].load(3)


def published(*names):
    networks = Networks()
    for name in names:
        if not networks.available(name):
            assert "could not be fetched" in networks.reasons[name]
            pytest.skip(networks.reasons[name])
    return networks


def snowed(clip):
    clip = clip.clone()
    clip[1] = torch.rand(clip[1].shape, generator=torch.Generator().manual_seed(0))
    return clip


def test_dinov2_orders_the_truth_a_cross_fade_and_noise(case):
    clips = {"true": case.truth.clone(), "fade": cross_fade(case), "noise": snowed(case.truth)}
    true, fade, noise = (row["dinov2"] for row in score(clips, case, ["dinov2"], published("dinov2")).values())
    assert abs(true) < 1e-5 < fade < noise


def test_a_cut_has_all_of_its_path_in_one_step(case):
    found = score({"cut": case.ends[[0, 0, 1]]}, case, ["ppl", "pdv"], published("lpips"))["cut"]
    assert 0.1 < found["ppl"] < 1
    assert found["pdv"] == pytest.approx(found["ppl"] ** 2 / 4)


def test_a_frame_of_noise_lowers_vtq_and_vic(case):
    still = case.ends[[0, 0, 0]]
    found = score({"still": still, "noise": snowed(still)}, case, ["vtq", "vic"], published("dino", "clip"))
    assert found["still"] == pytest.approx({"vtq": 1, "vic": 1}, abs=1e-4)
    assert max(found["noise"].values()) < 0.8


@pytest.mark.parametrize("name", list(NETWORKS))
def test_a_wrong_file_is_never_made_up_with_random_weights(name, tmp_path):
    save_file({"weight": torch.zeros(1)}, tmp_path / "wrong.safetensors")
    networks = Networks(files={name: tmp_path / "wrong.safetensors"})
    assert not networks.available(name)
    assert f"--network {name}=PATH" in networks.reasons[name]


def test_inception_takes_weights_and_runs_no_code(tmp_path):
    from torch_fidelity.feature_extractor_inceptionv3 import FeatureExtractorInceptionV3

    with pytest.MonkeyPatch.context() as unloaded:
        torch.save({}, tmp_path / "empty.pth")
        unloaded.setattr(FeatureExtractorInceptionV3, "load_state_dict", lambda *_: None)
        seeded = FeatureExtractorInceptionV3("seeded", ["2048"], tmp_path / "empty.pth")
    torch.save(seeded.state_dict(), tmp_path / "seeded.pth")
    networks = Networks(files={"inception": tmp_path / "seeded.pth"})
    assert networks.available("inception"), networks.reasons
    [expected] = seeded(torch.full((1, 3, 16, 16), 255, dtype=torch.uint8))
    assert torch.equal(networks.loaded["inception"](torch.ones(1, 16, 16, 3)), expected)

    torch.save({"weight": Marks(tmp_path / "ran")}, tmp_path / "code.pth")
    assert not Networks(files={"inception": tmp_path / "code.pth"}).available("inception")
    assert not (tmp_path / "ran").exists()


class Brightness(torch.nn.Module):
    """TorchScript with I3D's signature."""

    def forward(self, x, rescale: bool, resize: bool, return_features: bool):
        assert x.shape[1] == 3 and x.shape[3] == 224 and return_features and not (rescale or resize)
        return x.mean().expand(1, 400)


def test_fvd_runs_only_the_torchscript_that_is_named(tmp_path):
    torch.jit._script.script(Brightness()).save(tmp_path / "i3d.pt")
    networks, truth = Networks(files={"i3d": tmp_path / "i3d.pt"}), torch.ones(9, 16, 16, 3)
    case = Case("a", "motion", truth[:2], 9, truth=truth)
    samples = score({"black": 0 * truth}, case, ["fvd"], networks)["black"]["fvd"]
    assert (samples.made.mean(), samples.real.mean()) == pytest.approx((-1, 1))
    unnamed = Networks()
    assert score({"black": 0 * truth}, case, ["fvd"], unnamed) == {"black": {}}
    assert "never fetched" in unnamed.reasons["i3d"]


def test_fid_draws_two_frames_from_between_the_ends():
    networks = Networks(loaded={"inception": lambda clip: clip.mean((1, 2))})
    clip = torch.arange(8.0)[:, None, None, None].expand(8, 16, 16, 3)
    samples = score({"m": clip}, Case("a", "morph", clip[[0, -1]], 8), ["fid"], networks)["m"]["fid"]
    draws = samples.made[..., 0]
    assert draws.shape == (10, 2) and (draws[:, 0] != draws[:, 1]).all()
    assert set(draws.flatten().tolist()) == {1, 2, 3, 4, 5, 6}
    assert samples.real[:, 0].tolist() == [0, 7]


def test_viclip_is_one_attention_over_the_patches_of_eight_frames(tmp_path):
    from open_clip import CLIP, tokenize

    from comfyui_inbetween.evaluation.extractors import OPENAI, planes

    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        tower = {"layers": 1, "width": 64}
        vision, text = {"patch_size": 8, "image_size": 16}, {"heads": 1, "context_length": 32}
        model = CLIP(8, tower | vision, tower | text, quick_gelu=True).requires_grad_(False)
        time, clip = torch.randn(1, 8, 64), torch.rand(16, 16, 16, 3)
    weights = {
        key.replace("visual.", "vision_encoder.") if "visual." in key else f"text_encoder.{key}": value
        for key, value in model.state_dict().items()
        if key != "logit_scale"
    }
    weights["vision_encoder.conv1.weight"] = model.visual.conv1.weight[:, :, None]
    torch.save({"model": weights | {"vision_encoder.temporal_positional_embedding": time}}, tmp_path / "v.pth")

    see = model.visual
    patches = see.conv1(planes(clip[::2], OPENAI)).flatten(2).mT + see.positional_embedding[1:]
    start = see.class_embedding + see.positional_embedding[:1]
    tokens = torch.cat([start, (patches + time[0, :, None]).flatten(0, 1)])
    # Its one block is written out, since open_clip has moved the batch dimension between its versions.
    block, x = see.transformer.resblocks[0], see.ln_pre(tokens)
    q, k, v = F.linear(block.ln_1(x), block.attn.in_proj_weight, block.attn.in_proj_bias).chunk(3, -1)
    x = x + block.attn.out_proj(F.scaled_dot_product_attention(q, k, v))
    video = see.ln_post(x + block.mlp(block.ln_2(x)))[:1] @ see.proj
    expected = torch.cosine_similarity(video, model.encode_text(tokenize("a door opens", 32))).item()
    case = Case("a", "motion", clip[:2], 16, Words("a door opens"))
    found = score({"m": clip}, case, ["vtc"], Networks(files={"viclip": tmp_path / "v.pth"}))
    assert found["m"]["vtc"] == pytest.approx(expected, abs=1e-5)


@dataclass
class LightMeter:
    """A judge with known answers: yes if the last picture is white."""

    name: str = "light meter"
    prompts: list = field(default_factory=list)

    def ask(self, images, prompt, schema):
        self.prompts.append(prompt)
        return {"answer": "yes" if images[-1].mean() > 0.5 else "no"}


def test_a_clip_must_pass_every_assertion_on_its_own_frames():
    judge, late = LightMeter(), torch.zeros(31, 16, 16, 3)
    late[30] = 1
    early = late.clone()
    early[16] = 1
    words = Words(assertions=(Assertion("Is it day?", (1, 16)), Assertion("Is it dawn?", (9,))))
    case = Case("a", "scene", late[[0, -1]], 31, words)
    found = score({"early": early, "late": late}, case, ["tcr"], Networks(open_vlm=lambda: judge))
    assert found == {"early": {"tcr": 1}, "late": {"tcr": 0}}
    assert "Picture 2 is Frame 16.\nIs it day?" in judge.prompts[1]
