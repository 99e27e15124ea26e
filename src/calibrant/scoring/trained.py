"""The methods that learn from labels. They are fitted with the calibrator; here are the calls that they need."""

from calibrant.config import Sampling, Task
from calibrant.engines.protocol import Request
from calibrant.scoring.method import Call, Method
from calibrant.scoring.p_true import BY_TOKEN, IN_WORDS
from calibrant.scoring.prompts import Row, answer_chat


def _plan(row: Row, task: Task, _sampling: Sampling) -> list[Request]:
    return [Request((*answer_chat(row, task), ("assistant", row["answer"])), max_tokens=0, hidden=True)]


HIDDEN_STATE = Call("probe", _plan, about_answer=True)

METHODS = [
    Method("probe", "A small network, trained on the model's hidden state at its answer.", (HIDDEN_STATE,), None),
    Method("apricot", "The accuracy of the question's cluster, learnt from the question and answer.", (), None),
    Method("p_true_scaled", "`p_true` with a fitted temperature.", (BY_TOKEN, IN_WORDS), None, rests_on="p_true"),
]
