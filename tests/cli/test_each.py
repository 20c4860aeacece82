"""One prompt over many files."""

import re
import threading

from lsp_server.testing.scripted_model import Reply, call, say
from tests.support.command_line import eventually
from tests.support.steps import bash, edit

FILES = ["src/a.txt", "src/b {x}.txt", "src/[id]/c.txt"]
RUN = "run", "--yes", "--json", "--each", "src/**/*.txt"


def script(desk, odd=lambda path: None):
    desk.write(dict.fromkeys([*FILES, "src/ignored.txt"], "old\n") | {".gitignore": "ignored.txt\n"})

    def step(request):
        path = re.search(r"CHANGE (.+?\.txt)", request.text)[1]
        reply = odd(path) or edit(path, "old", "new")
        return reply(request) if callable(reply) else reply

    desk.model.script("CHANGE", step, say("Done."))


def outcomes(agent):
    return {item["path"]: item["outcome"] for item in agent["batch"]["items"]}


def test_every_item_has_its_own_scope_and_the_whole_is_checked_once(desk, cli):
    script(desk, lambda path: path == FILES[0] and bash("echo new > src/a.txt; echo mine > src/more.txt"))
    done = cli(*RUN, "--apply", "--verify", "test $(grep -rl new src | wc -l) = 3", "CHANGE {item}")
    agent = done.records[-1]
    assert done.status == 0 and outcomes(agent) == dict.fromkeys(FILES, "changed"), done.err
    assert [item["withheld"] for item in agent["batch"]["items"] if item["withheld"]] == [["src/more.txt"]]
    assert sum(record.get("text", "").startswith("The check") for record in done.records) == 1
    assert [desk.read(path) for path in FILES] == ["new\n"] * 3


def test_only_what_failed_or_was_cut_off_is_done_again(desk, cli):
    mended = threading.Event()
    faults = {FILES[0]: Reply(status=400, text="bad"), FILES[1]: desk.model.hold(say("Never."))}
    script(desk, lambda path: not mended.is_set() and faults.get(path))
    process, result = cli.start(*RUN, "CHANGE {item}")
    eventually(lambda: [each["activity"] for each in cli.agents()][:1] == ["1 of 3, 1 failed"])
    process.terminate()
    agent = (first := result()).records[-1]
    assert first.status == 1 and outcomes(agent) == dict(zip(FILES, ["failed", "unfinished", "changed"], strict=True))
    assert cli("diff").out.count("+new") == 1 and "did not complete 2 of 3 items" in agent["incomplete"]
    mended.set()
    asked = len(desk.model.requests)
    assert cli("resume").status == 0 and cli("diff").out.count("+new") == 3
    assert not any(FILES[2] in request.text.partition("\n\n[")[0] for request in desk.model.requests[asked:])
    assert "not interrupted" in cli("resume", agent["id"]).err


def test_items_that_change_the_same_line_conflict_and_the_loser_is_not_merged(desk, cli):
    both = threading.Barrier(3)

    def clash(path):
        return lambda _: both.wait() is None or bash(f"echo '{path}' > log; sleep 1")

    script(desk, clash)
    desk.write({"log": "old\n"})
    done = cli(*RUN, "--scope", "log", "CHANGE {item}")
    assert done.status == 1 and sorted(outcomes(done.records[-1]).values()) == ["changed", "failed", "failed"]


def test_a_time_limit_names_the_work_of_a_leads_children(desk, cli):
    tasks = [{"name": name, "prompt": name, "role": "worker", "scope": ["**"]} for name in ("FIX", "HANG")]
    desk.model.script("PLAN", call("task", tasks=tasks))
    desk.model.script("HANG", desk.model.hold(say("Never.")))
    process, result = cli.start("run", "--yes", "--role", "lead", "PLAN")
    eventually(lambda: "completed" in [each["state"] for each in cli.agents()])
    process.terminate()
    assert "The unreviewed work of FIX is kept" in result().err
    done = cli("run", "--timeout", "0.5", "HANG")
    assert done.status == 1 and "The time limit of 0.5 s has passed" in done.err


def test_a_glob_without_files_is_refused(cli):
    done = cli("run", "--each", "nothing/*", "CHANGE {item}")
    assert done.status == 2 and "No file matches nothing/*" in done.err


def test_attempts_are_listed_and_chosen_by_number(desk, cli):
    replies = iter([edit("b.txt", "old", "one"), edit("b.txt", "old", "two\nlines")])
    desk.model.script("TRY", lambda _: next(replies), say("Done."))
    done = cli("run", "--yes", "--scope", "**", "--attempts", "2", "TRY")
    assert done.status == 0 and "+one" in done.out
    [other] = re.findall(r"attempt (\d) .* No check; 3 changed lines", done.err)
    assert cli("choose", other).status == 0 and "+two" in cli("diff").out
