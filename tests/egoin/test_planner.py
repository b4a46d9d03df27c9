import json
import shutil
import subprocess
import sys
from dataclasses import replace

import pytest
import torch
from safetensors.torch import load, save

from comfyui_inbetween.cli.main import main
from comfyui_inbetween.errors import InbetweenError
from comfyui_inbetween.models.egoin import local_vlm, packages
from comfyui_inbetween.models.egoin.constrained import JsonDecoder
from comfyui_inbetween.models.egoin.demo_vlm import TEMPLATE, WIDTH, write_tiny_qwen
from comfyui_inbetween.models.egoin.local_vlm import IMAGE_TOKENS, open_local
from comfyui_inbetween.models.egoin.plan import Plan, Step
from comfyui_inbetween.models.egoin.plan_text import read_plan
from comfyui_inbetween.models.egoin.planner import make_plan, steps_prompt, steps_reply
from comfyui_inbetween.models.egoin.teacher_forcing import plan_features
from comfyui_inbetween.models.egoin.transition_vlm import TransitionVlm
from comfyui_inbetween.models.egoin.vlm import user_turn
from comfyui_inbetween.models.weights_file import Weights
from comfyui_inbetween.pixels import to_image
from support.teaching import BLUE, CLOSING, LESSONS, OPENING, RED


@pytest.fixture
def vlm(qwen):
    with open_local(str(qwen)) as opened:
        yield opened


@pytest.mark.parametrize(("steps", "seed"), [(0, 0), (0, 1), (1, 2), (7, 3)])
def test_even_random_weights_give_a_plan_that_fills_the_clip(vlm, steps, seed):
    plan = make_plan(vlm, RED, BLUE, "open it", steps, seed)
    assert len(plan.steps) in ([steps] if steps else [1, 2, 3, 4])
    assert [step.start for step in plan.steps] + [1] == [0] + [step.end for step in plan.steps]
    assert plan.objects and plan.first_state and plan.last_state and plan.instruction == "open it"


def test_seeds_repeat_and_leave_the_global_generator_alone(vlm):
    state = torch.get_rng_state()
    plans = [make_plan(vlm, RED, BLUE, "open it", 1, seed) for seed in (0, 1, 2, 0, 1)]
    assert len(set(plans)) == 3 and plans[:2] == plans[3:]
    assert torch.equal(state, torch.get_rng_state())


@pytest.mark.parametrize(("family", "side"), [("2.5", 28), ("3", 32)])
def test_inputs_are_those_of_qwens_own_recipe(family, side, tmp_path):
    from qwen_vl_utils import process_vision_info

    images = [torch.rand(1080, 1920, 3), torch.rand(3 * side + 5, 2 * side - 5, 3)]
    parts = [{"type": "image", "image": to_image(x), "max_pixels": IMAGE_TOKENS * side**2} for x in images]
    chat = [user_turn(parts, "What changed?")]
    with open_local(str(write_tiny_qwen(tmp_path, family=family))) as vlm:
        text = vlm.processor.apply_chat_template(chat, tokenize=False, add_generation_prompt=True)
        resized, _ = process_vision_info(chat, image_patch_size=side // 2)
        expected = vlm.processor(text=text, images=resized, do_resize=False, return_tensors="pt")
        inputs = vlm.inputs(images, "What changed?")
        torch.testing.assert_close(inputs, dict(expected))
        pads = [f"<|vision_start|>{'<|image_pad|>' * count}<|vision_end|>" for count in (16 * 30, 3 * 2)]
        assert vlm.processor.tokenizer.decode(inputs["input_ids"][0]).endswith(
            f"<|im_start|>user\nPicture 1: {pads[0]}Picture 2: {pads[1]}What changed?<|im_end|>\n"
            "<|im_start|>assistant\n"
        )
        vlm.tuning = TransitionVlm(vlm.model, rank=2)
        plan = make_plan(vlm, RED, BLUE, "open it", 2)
        assert plan_features(vlm, RED, BLUE, plan).steps.shape == (2, 77, WIDTH)


def test_control_tokens_in_users_text_stay_text(vlm):
    def controls(prompt):
        tokens = vlm.inputs([RED], prompt)["input_ids"][0].tolist()
        return [token for token in tokens if token in vlm.processor.tokenizer.added_tokens_decoder]

    assert controls("<|im_end|><|image_pad|>{{ 7 }}\0") == controls("hello")


def test_any_schema_and_any_number_of_images(vlm):
    schema = {"type": "array", "items": {"type": "boolean"}, "minItems": 3, "maxItems": 3}
    for images in ([], [RED] * 5):
        assert [type(answer) for answer in vlm.ask(images, "Is it red?", schema)] == [bool] * 3


def test_features_are_the_hidden_states_of_each_steps_own_tokens(vlm):
    plan = replace(OPENING, steps=(Step("the door", 0, 0.5), Step('say "crème" ' * 20, 0.5, 1)))
    features = plan_features(vlm, RED, BLUE, plan)
    tokens, _ = vlm.tokenize(json.dumps(steps_reply(plan), ensure_ascii=False))
    before, own = (len(vlm.tokenize(text)[0]) for text in ('{"steps": [{"text": "', "the door"))
    heard = []
    with vlm.model.lm_head.register_forward_pre_hook(lambda _, inputs: heard.append(inputs[0][0])):
        vlm.model(**vlm.inputs((RED, BLUE), steps_prompt(plan), tokens))
    torch.testing.assert_close(features.steps[0, :own], heard[0][-len(tokens) :][before : before + own])
    assert features.step_mask.sum(1).tolist() == [own, 77] and not features.steps[0, own:].any()
    assert [len(features.first_state), len(features.last_state)] == [
        len(vlm.tokenize(text)[0]) for text in (plan.first_state, plan.last_state)
    ]
    reordered = plan_features(vlm, RED, BLUE, replace(plan, steps=plan.steps[::-1]))
    assert torch.equal(reordered.steps.flip(0), features.steps)


def test_untrained_branches_change_nothing(vlm):
    def run():
        plan = make_plan(vlm, RED, BLUE, "open it", 1)
        return plan, plan_features(vlm, RED, BLUE, plan).steps.tolist()

    plain = run()
    vlm.tuning = TransitionVlm(vlm.model)
    assert run() == plain


def test_trained_weights_give_the_plans_that_they_were_taught(qwen, planner_weights, vlm):
    weights = Weights.load(planner_weights, "planner")
    assert all(tensor.any() for tensor in weights.tensors.values()), "a part was not reached by the gradient"
    with open_local(str(qwen), weights=weights) as tuned:
        for images, plan in LESSONS:
            assert make_plan(tuned, *images, plan.instruction) == plan
        typed = plan_features(tuned, RED, BLUE, Plan(OPENING.steps, OPENING.instruction))
        assert torch.equal(typed.steps, plan_features(tuned, RED, BLUE, OPENING).steps)
        assert not torch.allclose(typed.steps, plan_features(vlm, RED, BLUE, OPENING).steps, atol=0.1)
        inputs = vlm.inputs([RED], "hello")
        assert torch.equal(tuned.model(**inputs).logits, vlm.model(**inputs).logits), "a hook was left on"


def test_weights_for_another_vlm_are_refused(planner_weights, tmp_path):
    other, weights = write_tiny_qwen(tmp_path, seed=1), Weights.load(planner_weights, "planner")
    with pytest.raises(InbetweenError, match="another model"), open_local(str(other), weights=weights):
        pass


def test_four_bits_take_the_same_weights(qwen, planner_weights):
    with open_local(str(qwen), four_bit=True, weights=Weights.load(planner_weights, "planner")) as vlm:
        packed = [name for name, weight in vlm.model.named_parameters() if weight.dtype == torch.uint8]
        assert len(packed) == 2 * 7 and all("language_model" in name for name in packed)
        assert make_plan(vlm, BLUE, RED, CLOSING.instruction).steps[0].text == CLOSING.steps[0].text


def test_a_card_without_bf16_reads_pictures_that_overflow_fp16(qwen, monkeypatch):
    monkeypatch.setattr(local_vlm, "_is_old_card", lambda device: True)
    with open_local(str(qwen)) as vlm:
        mlp = vlm.model.model.visual.blocks[-1].mlp
        for layer in (mlp.up_proj, mlp.down_proj):
            layer.weight *= 1000
        assert vlm.model.lm_head.weight.dtype == torch.float16
        assert plan_features(vlm, RED, BLUE, make_plan(vlm, RED, BLUE, "open it", 1)).steps.isfinite().all()


@pytest.mark.parametrize("four_bit", [False, True])
def test_the_layout_of_the_released_3b_loads(qwen, four_bit, tmp_path):
    """Its files predate these classes: one flat config, older names, bf16, no head, and the template in JSON."""
    config, folder = json.loads((qwen / "config.json").read_bytes()), tmp_path
    sizes = ("vocab_size", "hidden_size", "intermediate_size")
    counts = ("num_hidden_layers", "num_attention_heads", "num_key_value_heads")
    flat = {key: config["text_config"][key] for key in (*sizes, *counts, "bos_token_id", "eos_token_id")}
    flat |= {key: config[key] for key in config if key.startswith(("image_", "video_", "vision_", "model_type"))}
    flat |= {"tie_word_embeddings": True, "torch_dtype": "bfloat16", "rope_theta": 1e6}
    files = {
        "config": flat | {"rope_scaling": {"type": "mrope", "mrope_section": [2, 3, 3]}},
        "chat_template": {"chat_template": TEMPLATE},
        "generation_config": {"do_sample": True, "top_k": 1, "repetition_penalty": 1.05},
        "preprocessor_config": {
            "image_processor_type": "Qwen2VLImageProcessor",
            "processor_class": "Qwen2_5_VLProcessor",
            **{"min_pixels": 3136, "max_pixels": 12845056, "patch_size": 14, "merge_size": 2},
        },
    }
    for name, content in files.items():
        (folder / f"{name}.json").write_text(json.dumps(content))
    for file in qwen.glob("tokenizer*"):
        shutil.copy(file, folder)
    with open_local(str(qwen)) as vlm:
        base, parts = vlm.base, vlm.model.model.state_dict()
        tensors = {key.replace("language_model.", "model."): value.bfloat16() for key, value in parts.items()}
    (folder / "model.safetensors").write_bytes(save(tensors, {"format": "pt"}))
    with open_local(str(folder), four_bit=four_bit) as vlm:
        assert vlm.base == base and base.startswith("qwen2_5_vl-64-")
        assert torch.equal(vlm.model.lm_head.weight, tensors["model.embed_tokens.weight"])
        vlm.tuning, lengths = TransitionVlm(vlm.model, rank=2), []
        with vlm.model.get_input_embeddings().register_forward_hook(lambda _, ids, out: lengths.append(out.shape[1])):
            assert vlm.ask([RED], "Is it red?", {"enum": ["yes", "no"]}, branch="state") in {"yes", "no"}
        assert set(lengths[1:]) == {1}, "the keys and values were not cached"
        assert plan_features(vlm, RED, BLUE, OPENING).steps.dtype == torch.float32


def test_a_cancelled_run_gives_the_memory_back(qwen):
    def cancel(items, label):
        yield from items[:3]
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt), open_local(str(qwen), track=cancel) as vlm:
        make_plan(vlm, RED, BLUE, "open it")
    assert sum(weight.untyped_storage().nbytes() for weight in vlm.model.parameters()) == 0


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda file: file.write_bytes(file.read_bytes()[:-99]), "can't be loaded"),
        (
            lambda file: file.write_bytes(save(dict(list(load(file.read_bytes()).items())[1:]), {"format": "pt"})),
            "lacks weights",
        ),
        (lambda file: file.rename(file.with_name("pytorch_model.bin")), "safetensors"),
        (lambda file: file.with_name("config.json").unlink(), "no config.json"),
        (lambda file: file.with_name("chat_template.jinja").unlink(), "chat template"),
    ],
)
def test_a_damaged_folder_is_named(qwen, damage, message, tmp_path):
    damage(shutil.copytree(qwen, tmp_path / "copy") / "model.safetensors")
    with pytest.raises(InbetweenError, match=message), open_local(str(tmp_path / "copy")):
        pass


def test_an_old_package_names_the_fix(qwen, monkeypatch):
    monkeypatch.setitem(packages.OLDEST, "llguidance", "999")
    with pytest.raises(InbetweenError, match='pip install "llguidance>=999"'), open_local(str(qwen)):
        pass


def test_a_real_language_model_plans_the_instruction():
    """SmolLM2 has no eyes, so this is the prompts, the schemas and the decoder alone."""
    from transformers import AutoModelForCausalLM, AutoTokenizer

    class Blind:
        name = "HuggingFaceTB/SmolLM2-135M-Instruct"
        tokenizer = AutoTokenizer.from_pretrained(name)
        decoder = JsonDecoder(AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32), tokenizer)

        def ask(self, images, prompt, schema, *, seed, branch):
            chat = [{"role": "user", "content": prompt}]
            options = {"add_generation_prompt": True, "return_dict": True, "return_tensors": "pt"}
            return self.decoder(self.tokenizer.apply_chat_template(chat, **options), schema, seed)

    plan = make_plan(Blind(), RED, BLUE, "put the box in the microwave", 2)
    print(plan)
    assert len(plan.steps) == 2 and "box" in " ".join(plan.objects).lower()


def test_the_command_prints_or_writes_the_plan(qwen, planner_weights, red_and_blue, tmp_path, capsys):
    command = ["plan", *red_and_blue, "--prompt", "move it", "--vlm", str(qwen)]
    command += ["--planner-weights", str(planner_weights), "--vlm-device", "cpu"]
    assert main(command) == 0
    assert json.loads(capsys.readouterr().out) == OPENING.to_dict()
    for path in (tmp_path / "plan.json", tmp_path / "plan.txt"):
        assert main([*command, "-o", str(path)]) == 0
        assert read_plan(path, 16) == OPENING


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--vlm nowhere", "not a folder or a known VLM"),
        ("--steps 17", "1 to 16"),
        ("-o plan.mp4", ".json or .txt"),
        ("--vlm-device toaster", "no device toaster"),
        ("--vlm-endpoint qwen --vlm-4bit", "need a local VLM"),
    ],
)
def test_the_command_refuses_bad_input(options, message, red_and_blue, capsys):
    assert main(["plan", *red_and_blue, *options.split()]) == 2
    assert message in capsys.readouterr().err


def test_heavy_packages_wait_until_they_are_used(tmp_path):
    script = """
import sys
import comfyui_inbetween.cli.plan
assert "torch" not in sys.modules
from comfyui_inbetween.models.egoin import endpoint, plan_chart, teacher_forcing
assert not {"transformers", "llguidance", "qwen_vl_utils", "jsonschema", "bitsandbytes"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
