"""Declares the methods that are trained on labels, and the calls that they need. The calibrator's fit trains them."""

from calibrant.answers.kind import Row
from calibrant.config import Sampling, Task
from calibrant.engines.protocol import Request
from calibrant.scoring.method import Call, Method
from calibrant.scoring.p_true import BY_TOKEN, IN_WORDS
from calibrant.scoring.prompts import answer_chat


def _plan_hidden_state(row: Row, task: Task, _sampling: Sampling) -> list[Request]:
    """Return the request for the model's hidden state at the end of its answer. It generates no tokens."""
    chat = (*answer_chat(row, task), ("assistant", row["answer"]))
    return [Request(chat, max_tokens=0, hidden=True)]


HIDDEN_STATE = Call("probe", _plan_hidden_state, about_answer=True)

METHODS = [
    Method(
        "probe",
        "The output of a small network that is trained on the model's hidden state at its answer.",
        calls=(HIDDEN_STATE,),
        read=None,
    ),
    Method(
        "apricot",
        "The model's accuracy on the cluster of similar questions, predicted from the question and answer.",
        calls=(),
        read=None,
    ),
    Method(
        "p_true_scaled",
        "`p_true` with a fitted temperature.",
        calls=(BY_TOKEN, IN_WORDS),
        read=None,
        depends_on="p_true",
    ),
]
