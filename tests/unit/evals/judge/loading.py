from playhead_proxy.config.validation import convert
from playhead_proxy.evals.judge.table import JudgeTable
from playhead_proxy.evals.judge.voting import Judge


def load_judge(table, folder):
    return Judge.load(convert(table, JudgeTable), folder)
