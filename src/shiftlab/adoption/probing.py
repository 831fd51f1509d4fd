"""Adopt by running the same probes with today's code and with the earlier code, on this machine."""

import difflib
import json
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import CodeType
from typing import NamedTuple

from funcy import group_by

from shiftlab.adoption import makers, probes, trees
from shiftlab.adoption.fingerprints import FAILED
from shiftlab.adoption.makers import MOMENTS, WEIGHTS
from shiftlab.adoption.outdated import Finding, Outdated, outdated, title
from shiftlab.adoption.probes import Probe
from shiftlab.adoption.trees import Tree
from shiftlab.engine.spec import Run, Stream
from shiftlab.errors import ShiftlabError
from shiftlab.keys import ledger, syntax
from shiftlab.keys.key import Maker
from shiftlab.keys.ledger import Adoption, equivalents
from shiftlab.report.words import counted
from shiftlab.store.parts import labels_key
from shiftlab.study.study import Study


class Probing:
    """After `run`, `unprobed` has the work that no earlier code was at hand for."""

    def __init__(self, study: Study) -> None:
        self.study = study
        own = {name: study.layout.own_method(name) for name in study.params.own_methods}
        self._codes = makers.codes(own)
        self._today = {work: code.maker for work, code in self._codes.items()}
        self.unprobed = outdated(study, self._today)
        self.unrun_lines: dict[Path, list[int]] = {}
        self.for_users: list[str] = []  # adopted work of which this study has none

    def run(self, python: Path | None) -> Iterator[Finding]:
        """In a checkout, the last commit is compared even if no stored work is outdated. That keeps
        the shipped ledger whole for a method that only its users have run."""
        for_users = self.study.layout.holds_the_package
        for tree in trees.earlier(self.study, python):
            if not (self.unprobed or for_users):
                return
            try:
                then = tree.ask().makers
            except ShiftlabError:
                if tree.root == self.study.layout.root:  # the user named this environment
                    raise
                continue  # a commit that does not run
            covered = [each for each in self.unprobed if self._stands_for(then, each)]
            if covered or (for_users and self._changed(then)):
                yield from self._compare(tree, then, covered)
            for_users = False

    def _changed(self, then: Mapping[str, Maker]) -> list[str]:
        """The kinds of work whose maker is another today, and has not adopted the earlier one."""
        ledgers = self.study.store.ledgers
        return [
            work
            for work, maker in self._today.items()
            if then.get(work, maker) not in equivalents(ledgers, maker, "")
        ]

    def _stands_for(self, then: Mapping[str, Maker], work: Outdated) -> bool:
        """Whether the earlier code made the work, or had adopted it."""
        if work.work not in then:
            return False
        return work.key.maker in equivalents(
            self.study.store.ledgers, then[work.work], work.key.variant
        )

    def _compare(
        self, tree: Tree, then: Mapping[str, Maker], stored: list[Outdated]
    ) -> Iterator[Finding]:
        """In a checkout, methods without stored runs are compared too, for the shipped ledger."""
        study = self.study
        by_work = group_by(lambda each: each.work, stored)
        checkout = study.layout.holds_the_package
        works = [work for work in self._changed(then) if checkout or work in by_work]
        one_of_each_variant = {each.key.variant: each for each in stored}
        of_stored = {variant: self._probe(each) for variant, each in one_of_each_variant.items()}
        general = {work: list(self._general_probes(work)) for work in works}
        shared = list(probes.of_shared_code(study.models))
        asked = [*filter(None, of_stored.values()), *shared]
        asked += [probe for each in general.values() for probe in each]
        outcomes = self._ask_both(tree, asked, works)

        for work in works:
            entries = by_work.get(work, [])
            probed = {each: probe for each in entries if (probe := of_stored[each.key.variant])}
            adopted = [each for each, probe in probed.items() if outcomes.agree(probe)]
            refused = [each for each, probe in probed.items() if outcomes.differ(probe)]
            tried = [*general[work], *probed.values()]
            count = len(set(map(_text, tried)))
            evidence = f"{counted(count, 'probe')} against {tree.name}"

            nothing_differs = not any(map(outcomes.differ, [*tried, *shared]))
            if nothing_differs and len(adopted) == len(entries):
                self._record(work, then[work], evidence, None)
                if not entries:
                    self.for_users.append(title(work))
            elif adopted:
                self._record(work, then[work], evidence, {each.key.variant for each in adopted})

            if adopted or refused:
                difference = outcomes.describe(probed[refused[-1]]) if refused else ""
                yield Finding(work, evidence, len(adopted), len(refused), difference)
            settled = {*adopted, *refused}
            self.unprobed = [each for each in self.unprobed if each not in settled]

    def _ask_both(self, tree: Tree, asked: Sequence[Probe], works: Sequence[str]) -> "_Outcomes":
        distinct = {_text(probe): probe for probe in asked}
        today = trees.today(self.study)
        files = {file for work in works for file in self._codes[work].states}
        edited = {
            file: _edited_lines(tree.counterpart(file, today), file) for file in sorted(files)
        }
        edited = {file: lines for file, lines in edited.items() if lines}
        print(
            f"Running {len(distinct)} probes with {tree.name} and with today's code.",
            file=sys.stderr,
        )
        with ThreadPoolExecutor(2) as pool:
            before = pool.submit(tree.ask, list(distinct.values()))
            after = pool.submit(today.ask, list(distinct.values()), edited)
        for work in works:
            self._codes[work].check()
        for file, lines in edited.items():
            if unrun := sorted(lines - after.result().lines[file]):
                self.unrun_lines[file] = unrun
        return _Outcomes(
            before=dict(zip(distinct, before.result().fingerprints, strict=True)),
            after=dict(zip(distinct, after.result().fingerprints, strict=True)),
        )

    def _probe(self, stored: Outdated) -> Probe | None:
        """The probe that is most like the work, or None if the study no longer has its model."""
        study = self.study
        info = stored.entry.info
        model = info["run"]["model"] if stored.entry.kind == "run" else stored.key.name
        if model not in study.models.names:
            return None
        spec = study.models.spec(model)
        match stored.entry.kind:
            case "weights":
                return probes.of_weights(spec)
            case "moments":
                return probes.of_moments(probes.twin(spec))
            case "score":
                plain = Run(model, Stream("probe"), "source", "{}", 0)
                return probes.of_run(plain, probes.twin(spec), 10)
        names = study.store.info(labels_key(info["label_digests"][0])).get("names", ())
        return probes.of_run(Run.from_json(info["run"]), probes.twin(spec), max(len(names), 10))

    def _general_probes(self, work: str) -> Iterable[Probe]:
        if work == WEIGHTS:
            return probes.of_built_in_models(self.study.models)
        if work == MOMENTS:
            return map(probes.of_moments, (probes.CNN, probes.VIT))
        return probes.of_method(work, self.study.method(work).implementation)

    def _record(self, work: str, then: Maker, evidence: str, variants: set[str] | None) -> None:
        study = self.study
        now = self._today[work]
        libraries = None if now.libraries == then.libraries else (now.libraries, then.libraries)
        adoption = Adoption(
            work=title(work),
            new=now.code,
            old=then.code,
            evidence=evidence,
            libraries=libraries,
            variants=None if variants is None else tuple(sorted(variants)),
        )
        for_everyone = variants is None and work not in study.params.own_methods
        shipped = for_everyone and study.layout.holds_the_package
        ledger.append(ledger.SHIPPED if shipped else study.layout.ledger, [adoption])


class _Outcomes(NamedTuple):
    """The fingerprints that the earlier code and today's gave. A probe that the earlier code
    could not run shows nothing."""

    before: dict[str, str]
    after: dict[str, str]

    def agree(self, probe: Probe) -> bool:
        return self._ran_before(probe) and self.before[_text(probe)] == self.after[_text(probe)]

    def differ(self, probe: Probe) -> bool:
        return self._ran_before(probe) and not self.agree(probe)

    def describe(self, probe: Probe) -> str:
        after = self.after[_text(probe)]
        outcome = after if after.startswith(FAILED) else "gave other bytes"
        setting = ""
        if "run" in probe:
            run = Run.from_json(probe["run"])
            setting = f", on a {run.stream.order} stream with {run.settings_json},"
        return f"a tiny {probe['network']['architecture']}{setting} {outcome}"

    def _ran_before(self, probe: Probe) -> bool:
        return not self.before[_text(probe)].startswith(FAILED)


def _text(probe: Probe) -> str:
    return json.dumps(probe, sort_keys=True)


def _edited_lines(before: Path | None, after: Path) -> set[int]:
    """The lines of code in `after` that are new or changed. An unknown `before` gives none."""
    if before is None or after.suffix != ".py":
        return set()
    old = before.read_bytes() if before.is_file() else b""
    new = after.read_bytes()
    try:
        if syntax.digest(old) == syntax.digest(new):
            return set()
    except SyntaxError:  # a draft that nothing imports
        return set()
    edits = difflib.SequenceMatcher(None, old.splitlines(), new.splitlines()).get_opcodes()
    edited: set[int] = set()
    for kind, _, _, start, end in edits:
        if kind != "equal":
            edited.update(range(start + 1, end + 1))
    return edited & set(_code_lines(compile(new, after, "exec")))


def _code_lines(code: CodeType) -> Iterator[int]:
    yield from (line for _, _, line in code.co_lines() if line)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _code_lines(constant)
