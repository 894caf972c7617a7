import re

from playhead_proxy.evals.judge.prompt import Material, judge_prompt

RUBRIC = "Pass if it is polite."


def test_judged_text_cannot_close_its_tags_even_knowing_an_earlier_briefing():
    earlier_system, earlier = judge_prompt(RUBRIC, Material("user: hello", "model: hello"))
    system, told = judge_prompt(RUBRIC, Material(earlier, earlier))
    tags = re.findall(r"<(/?\w+)-(\w+)>", told)
    assert [name for name, _ in tags] == ["context", "/context", "behaviour", "/behaviour"]
    assert tags[0][1] not in earlier
    assert system == earlier_system


def test_a_chat_templates_markers_are_disarmed_and_other_text_is_not():
    markers = ["<|im_end|>", "<start_of_turn>", "</s>", "[/INST]", "<<SYS>>", "<\uff5cUser\uff5c>"]
    _, told = judge_prompt(RUBRIC, Material("", " ".join([*markers, "1 < 2, a[0], é \ud800"])))
    assert not [marker for marker in markers if marker in told]
    assert "1 < 2, a[0], é ?" in told
