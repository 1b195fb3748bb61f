"""The pages stay true to the program, and readable: their links, examples, lengths and words."""

import re

from harness import ROOT
from trial import PATIENT

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/**/*.md"))]
INDEX = ROOT / "docs/README.md"
BLOCK = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.DOTALL | re.MULTILINE)


def blocks(page, *languages):
    return [text for language, text in BLOCK.findall(page.read_text()) if language in languages]


def prose(page):
    return BLOCK.sub("", page.read_text())


def anchors(page):
    """As GitHub makes them."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    """(file, anchor) for each link within the repository."""
    targets = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page))
    return [((page.parent / file).resolve() if file else page, anchor) for file, anchor in targets]


def command_lines(page):
    scripts = "".join(blocks(page, "sh")).replace("\\\n", " ").splitlines()
    sessions = "".join(blocks(page, "text", "console")).replace("\\\n", " ")
    inline = re.findall(r"`([^`]*)`", prose(page))
    return [*scripts, *re.findall(r"^\$ (.*)", sessions, re.MULTILINE), *inline]


def documented_flags(command):
    page = (ROOT / "docs/reference/flags.md").read_text()
    return page.split(f"\n## gputare {command}\n")[1].split("\n## ")[0]


def word_count(pages):
    return sum(len(page.read_text().split()) for page in pages)


def calls(line):
    """(command, flags) for each `gputare COMMAND` of a shell line. CMD's own flags are left out."""
    for command, rest in re.findall(r"(?<![\w/-])gputare ([a-z][\w-]*)(?=(.*))", line):
        own = re.split(r" -- |[;&|)#]", re.sub(r"'[^']*'", "''", rest))[0]
        yield command, re.findall(r"(?<= )--?[a-z][\w-]*", own)


def test_every_link_resolves_and_the_readme_leads_to_every_page_through_the_index():
    broken = [
        f"{page.relative_to(ROOT)}: {file.name}#{anchor}"
        for page in PAGES
        for file, anchor in links(page)
        if not file.exists() or (anchor and anchor not in anchors(file))
    ]
    assert broken == []
    assert INDEX in {file for file, _ in links(PAGES[0])}
    assert set(PAGES[1:]) - {INDEX, *(file for file, _ in links(INDEX))} == set()


def test_the_readme_with_the_tutorial_and_the_guides_stay_short():
    assert word_count([ROOT / "README.md", ROOT / "docs/tutorial.md"]) <= 1900
    assert 0 < word_count(ROOT.glob("docs/guides/*.md")) < 12000


def test_no_internal_word_comes_before_the_internals():
    """Code may have such a word, where it is part of a key, an event or a message that users see."""
    internal = re.compile(
        r"\b(?:the lead|supervisor|agent|keeper|node_runner|node runner|relay|crew|conductor|tenure|occupant"
        r"|tenant|holder|newcomer|stranger|health query)s?\b",
        re.IGNORECASE,
    )
    for_users = [page for page in PAGES if page.parent.name != "internals" and page.name != "CONTRIBUTING.md"]
    texts = {page: re.sub(r"`[^`\n]*`", "", prose(page)) for page in for_users}
    assert [(page.name, word) for page, text in texts.items() for word in internal.findall(text)] == []


def test_every_rule_is_in_the_reference_and_in_troubleshooting(host):
    refusal = host.gputare("run", "--rule", "no-such-rule=note", "--", "true").err
    rules = re.search(r"next: .*?((?:[a-z-]+, )+[a-z-]+)$", refusal, re.MULTILINE)[1].split(", ")
    assert {"foreign-process", "unusual-setting"} <= set(rules)
    for page in ("docs/reference/rules.md", "docs/guides/troubleshooting.md"):
        described = re.findall(r"^(?:\||###) `([a-z-]+)`", (ROOT / page).read_text(), re.MULTILINE)
        assert sorted(described) == sorted(rules), page


def test_the_reference_of_flags_is_what_the_program_generates(host):
    generated = host.gputare("--generate", "markdown").out
    page = (ROOT / "docs/reference/flags.md").read_text()
    assert page == generated, "run: gputare --generate markdown > docs/reference/flags.md"


def test_every_path_in_the_repository_exists():
    path = re.compile(r"(?<![\w/.-])(?:src|sim|tests|scripts|bench|packaging|cmake|docs|\.ci)/[\w/.-]*\w")
    named = {(page.name, found) for page in PAGES for found in path.findall(page.read_text())}
    # A part in capitals stands for any name, and a last _ comes before a shell's braces.
    wanted = [(page, found) for page, found in named if not re.search(r"/[A-Z]{2,}|_$", found)]
    assert len(wanted) > 30
    assert sorted(each for each in wanted if not (ROOT / each[1]).exists()) == []


def test_every_command_line_has_only_commands_and_flags_that_exist(host):
    commands = re.findall(r"^  ([a-z]+) ", host.gputare("--help").out, re.MULTILINE)
    known = {
        name: re.findall(r"(?<![\w-])--?\w[\w-]*", host.gputare(name, "--help").out) for name in commands
    }
    # gputare starts this one itself, so no help shows it.
    exempt = [("load", ["--serve"])]
    found = [(page.name, call) for page in PAGES for line in command_lines(page) for call in calls(line)]
    assert {command for _, (command, _) in found} >= set(commands)
    wrong = [
        (page, command, flags)
        for page, (command, flags) in found
        if (command, flags) not in exempt
        and (command not in known or set(flags) - {*known[command], "--help"})
    ]
    assert wrong == []


def test_every_config_file_and_scenario_is_accepted(sim):
    node = sim("h100")
    examples = [(page.name, text) for page in PAGES for text in blocks(page, "toml")]
    commented_out = re.compile(r"^# (?=[\w-]+ = )", re.MULTILINE)
    examples.append(("config.toml", commented_out.sub("", (ROOT / "packaging/config.toml").read_text())))
    assert len(examples) > 5
    for name, text in examples:
        (node.folder / "example.toml").write_text(text)
        if name == "simulator.md":
            done = node.call("gputare-sim", "example.toml", "--", "true")
        else:
            done = node.gputare("status", "--config", "example.toml")
        assert done.code == 0, f"{name}: {done.err}"


def test_the_tutorial_goes_as_it_says(sim):
    node = sim("2xh100")
    (node.folder / "patient.toml").write_text(PATIENT)
    said = ""
    for line in "".join(blocks(ROOT / "docs/tutorial.md", "sh")).splitlines():
        done = node.call("sh", "-c", line, env={"GPUTARE_CONFIG": "patient.toml"})
        assert done.code == int((re.findall(r"# exits (\d+)", line) or [0])[0]), f"{line}\n{done.err}"
        said += done.err
    shown = "".join(blocks(ROOT / "docs/tutorial.md", "text"))
    verdicts = re.findall(r"^ *((?:gputare|next): .*)", shown, re.MULTILINE)
    assert verdicts and [line for line in verdicts if line not in said] == []
