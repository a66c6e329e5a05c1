import inspect_ai
import system
from inspect_ai.dataset import Sample
from inspect_ai.scorer import exact
from inspect_ai.solver import solver


@solver
def answering():
    async def solve(state, generate):
        asked = state.input_text
        state.output.completion = (
            await system.answer_slowly(asked) if system.DELAY else system.answer(asked)
        )
        return state

    return solve


samples = [Sample(id=id_, input=asked, target=gold) for id_, asked, gold in system.ROWS]
[log] = inspect_ai.eval(
    inspect_ai.Task(dataset=samples, solver=answering(), scorer=exact()),
    model="mockllm/model",  # it needs one, and the solver never calls it
    display="none",
    max_samples=system.CONCURRENCY,
    log_realtime=False,
)
system.report(log.results.scores[0].metrics["mean"].value)
