"""Turns our declarations of a vendor's library into static_asserts against its real header.

A declaration that cannot be read is an error, so none can be added unchecked.
"""

import os
import re
import subprocess

from harness import PATIENCE, ROOT

SPELLING = """
#include <cstddef>
#include <type_traits>
// Ours<T> is how we must spell the header's type T.
template <class T> struct Spelling { using type = T; };
template <class T> using Ours = typename Spelling<T>::type;
template <class T> requires (std::is_enum_v<T> && sizeof(T) == sizeof(unsigned))
struct Spelling<T> { using type = std::underlying_type_t<T>; };
template <class T> struct Spelling<T*> { using type = Ours<T>*; };
template <class T, std::size_t N> struct Spelling<T[N]> { using type = std::array<Ours<T>, N>; };
template <class R, class... A> struct Spelling<R(A...)> { using type = Ours<R>(Ours<A>...); };
"""

NO_DECLARATION = re.compile(r"\s*(//.*|#pragma once|#include .*|namespace [\w:]+ \{|\}  // namespace .*)?")
FUNCTION_ALIAS = re.compile(r"template <class\.\.\. Arguments>\nusing Function = .*")


def declarations(header):
    return [line.strip() for line in header.splitlines() if not NO_DECLARATION.fullmatch(line)]


def check(condition, name):
    return f'static_assert({condition}, "differs: {name}");'


def type_checks(header):
    ours = theirs = with_room = None
    for line in declarations(header):
        if found := re.fullmatch(r"using (\w+) = [^;]+; +// (\w+)", line):
            yield f"template <> struct Spelling<{found[2]}> {{ using type = {found[1]}; }};"
            yield check(f"sizeof({found[1]}) == sizeof({found[2]})", found[1])
        elif found := re.fullmatch(r"constexpr [\w ]+ (\w+) = [^;,]+; +// (\w+)", line):
            whole = "static_cast<unsigned long long>"
            yield check(f"{whole}({found[1]}) == {whole}({found[2]})", found[1])
        elif found := re.fullmatch(r"(?:struct|union) (\w+) \{ +// ([\w():]+)(, with room)?", line):
            ours, theirs, with_room = found.groups()
            yield f"template <> struct Spelling<{theirs}> {{ using type = {ours}; }};"
            size = f"sizeof({ours}) {'>=' if with_room else '=='} sizeof({theirs})"
            yield check(f"{size} && alignof({ours}) == alignof({theirs})", ours)
        elif ours and (found := re.fullmatch(r"(?:[\w *]+|std::array<\w+, \d+>) (\w+);", line)):
            member, name = found[1], f"{ours}::{found[1]}"
            yield check(f"offsetof({ours}, {member}) == offsetof({theirs}, {member})", name)
            mine, real = f"decltype({name})", f"Ours<decltype({theirs}::{member})>"
            if with_room and line.startswith("std::array"):
                mine, real = f"{mine}::value_type", f"{real}::value_type"
            yield check(f"std::is_same_v<{mine}, {real}>", name)
        elif ours and line == "};":
            ours = theirs = None
        else:
            raise ValueError(f"cannot check: {line}")


def function_checks(header):
    header = FUNCTION_ALIAS.sub("", header)
    body = re.fullmatch(r"struct Functions \{ void\* library; (.*); \};", " ".join(declarations(header)))
    if not body:
        raise ValueError("cannot check: something stands beside struct Functions")
    for member in body[1].split("; "):
        found = re.fullmatch(r'Function<[^>]*> (\w+)\{ ?library, \{((?:"\w+",? ?)+)\}\}', member)
        if not found:
            raise ValueError(f"cannot check: {member}")
        for symbol in re.findall(r"\w+", found[2]):
            pointer = f"decltype(Functions::{found[1]})::Pointer"
            yield check(f"std::is_same_v<{pointer}, Ours<decltype(&{symbol})>>", symbol)


def compile_source(folder, prelude, types, functions, real_headers):
    """The compiler's exit status and messages. Headers in `folder` come before those of src."""
    source = folder / "checks.cpp"
    source.write_text("\n".join([prelude, SPELLING, *type_checks(types), *function_checks(functions)]))
    includes = [f"-I{path}" for path in (folder, ROOT / "src", real_headers)]
    words = [os.environ.get("CXX", "c++"), "-std=c++20", "-fsyntax-only", "-w", *includes, source]
    done = subprocess.run(words, capture_output=True, text=True, timeout=PATIENCE, check=False)
    return done.returncode, done.stderr
