"""Secret values reach neither the model nor the store, and no mask reaches a file. All of them are made up."""

import json
import re

from lsp_server.testing.scripted_model import call
from tests.reliability.work import store_of
from tests.support.repositories import commit, git
from tests.support.steps import bash, edit, results, work, write

SECRET = "made-up-Zq81xT4mVb"


async def test_values_are_masked_wherever_they_come_from(desk):
    desk.environ |= {"PGPASSWORD": f"{SECRET}1", "DATABASE_URL": f"postgres://app:{SECRET}2@db.invalid/app"}
    commit(desk.root, {"api/.env": "KEY=unset\n", "show.sh": '. ./api/.env; echo "$MODE $KEY ${#KEY} ${#PGPASSWORD}"'})
    desk.write({"api/.env": f"KEY={SECRET}3\nMODE=development\n", "~/.bashrc": f"export KEY={SECRET}4\n"})
    desk.write({"~/.bash_history": f"mysql -p{SECRET}5\n", "~/other/.env": f"KEY={SECRET}6\n"})
    desk.write({"settings.py": f"KEY = '{SECRET}3'\n"})
    git(desk.root, "remote", "add", "origin", f"https://me:{SECRET}7@git.invalid/shop.git")
    editor = await desk.editor(approval_policy="never")
    commands = "sh show.sh", "env", "git diff; git remote -v", "grep -r made ~/.bash* ~/other"
    reads = (call("read_file", file_path=path) for path in (".git/config", "settings.py"))
    await work(desk, editor, *map(bash, commands), *reads)

    assert re.match(r"development \[masked:KEY:\w+\] 19 19\n", results(desk)[0]) and "db.invalid" in results(desk)[1]
    stored = b"".join(file.read_bytes() for file in store_of(desk).parent.glob("store.sqlite3*"))
    assert SECRET not in json.dumps(desk.model.requests[-1].body) and SECRET.encode() not in stored


async def test_a_mask_goes_back_as_its_value_or_not_at_all(desk):
    desk.write({".env": f"KEY={SECRET}\n", "settings.py": f'KEY = "{SECRET}"\nPORT = 1\n'})
    editor = await desk.editor()

    def with_mask(step):
        return lambda request: step(re.search(r"\[masked:[^]]+\]", request.results[0])[0])

    steps = (
        call("read_file", file_path="settings.py"),
        with_mask(lambda mask: write("settings.py", f'KEY = "{mask}"\nPORT = 2\n')),
        with_mask(lambda mask: write("copy.py", mask)),
        with_mask(lambda mask: bash(f"echo '{mask}' > copy.py")),
        with_mask(lambda mask: edit("settings.py", f'"{mask}"', f'"{mask}".strip()')),
    )
    await editor.proposal(await work(desk, editor, *steps), "apply")
    assert editor.text("settings.py") == f'KEY = "{SECRET}".strip()\nPORT = 2\n' and editor.text("copy.py") is None
    assert SECRET not in json.dumps(desk.model.requests[-1].body)


async def test_a_secret_file_is_shown_once_the_user_agrees(desk):
    desk.write({"api/.env": f"KEY={SECRET}\n"})
    editor = await desk.editor()
    await work(desk, editor, call("read_file", file_path="api/.env"), approved=True)
    assert SECRET in results(desk)[0] and len(editor.approvals) == 1


async def test_a_password_that_is_a_word_of_the_project_is_masked_only_beside_its_name(desk):
    env = "A_PASSWORD=myproject\nB_PASSWORD=warehouse\nC_PASSWORD=madeupword\n"
    commit(desk.root, {"myproject/views.py": "import warehouse\n", ".env": env})
    await work(desk, await desk.editor(), bash("grep -r import myproject; echo madeupword"), bash("grep -rh _PASS ."))
    elsewhere, beside = results(desk)
    assert elsewhere.startswith("myproject/views.py:import warehouse\n[masked:C_PASSWORD:")
    assert not re.search("myproject|warehouse|madeupword", beside) and "A_PASSWORD=[masked:" in beside
