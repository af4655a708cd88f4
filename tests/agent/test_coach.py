from handbell.agent.hooks import Coach
from handbell.claude.calls import ToolCall
from handbell.domain.plan import Limits


def advise(coach, tool="Bash", turn=0, seconds=0, **arguments):
    return coach.advise(ToolCall(tool=tool, arguments=arguments, turn=turn), seconds=seconds).partition("\n")[0]


def test_reminders_come_at_half_and_three_quarters_of_a_limit():
    coach = Coach(Limits(turns=20))
    said = [advise(coach, turn=turn, command=turn) for turn in range(20)]
    assert [(turn + 1, text) for turn, text in enumerate(said) if text] == [
        (10, "Turn limit: 10 turns left."),
        (15, "Turn limit: 5 turns left."),
    ]
    assert advise(Coach(Limits(minutes=10)), seconds=301) == "Time limit: at most 5 minutes left."


def test_the_third_same_call_gets_a_nudge_unless_an_edit_came_between():
    coach = Coach(Limits())
    assert [advise(coach, command="pytest", description=n) for n in range(2)] == ["", ""]
    advise(coach, "Edit", new_string="x")
    assert [bool(advise(coach, command="pytest")) for _ in range(3)] == [False, False, True]


def test_a_background_command_is_named_once():
    coach, tasks = Coach(Limits()), [{"id": "b1", "description": "Run the server"}]
    assert "b1: Run the server" in coach.before_leaving(tasks)
    assert coach.before_leaving(tasks) == ""
