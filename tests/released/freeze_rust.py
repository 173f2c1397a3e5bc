"""Prints a Rust client that uses all that `latite` and `latite-runtime` offer. It compiles only while that still holds.

Usage: freeze_rust.py FOLDER    FOLDER holds rustdoc's JSON for the workspace; docs/compatibility.md has the command.

The client reaches each item by a public path or through another item, so items may move between internal crates.
"""

import json
import re
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

RELEASED = ["latite_runtime", "latite"]
UNSTABLE_TRAITS = {"Freeze", "StructuralPartialEq", "UnsafeUnpin"}
# How a client spells the types of other crates.
FOREIGN = {"ash": "latite_runtime::ash::vk", "clap_builder": "clap", "serde_core": "serde"}
FOREIGN_ITEMS = {"Entry": "latite_runtime::ash"}
PRELUDE = """// Generated from a release by freeze_rust.py. Never edit it: what breaks here breaks for users.
#![allow(warnings, unsafe_code, clippy::all)]

const fn any<T>() -> T { unreachable!() }
const fn own<T>(_: &T) -> T { unreachable!() }
fn first<T>(_: impl IntoIterator<Item = T>) -> T { unreachable!() }
"""

Json = dict[str, Any]


@dataclass
class Crate:
    index: Json
    paths: Json
    root: int

    def items(self, ids: Iterable[int | None]) -> list[Json]:
        """Private items are absent."""
        return [self.index[str(id)] for id in ids if str(id) in self.index]

    def key(self, id: int) -> tuple[str, ...]:
        """Where an item is defined, which is the same from every crate. A module may share a function's name."""
        summary = self.paths[str(id)]
        return (*summary["path"], "self") if summary["kind"] == "module" else tuple(summary["path"])


def tagged(value: Json | str) -> tuple[str, Any]:
    return (value, None) if isinstance(value, str) else next(iter(value.items()))


def listed(parts: Iterable[str], brackets: str = "<>") -> str:
    inside = ", ".join(parts)
    return brackets[0] + inside + brackets[1] if inside or brackets != "<>" else ""


class Api:
    def __init__(self, folder: Path) -> None:
        documents = {path.stem: json.loads(path.read_text()) for path in sorted(folder.glob("latite*.json"))}
        self.crates = {name: Crate(it["index"], it["paths"], it["root"]) for name, it in documents.items()}
        self.defined = {
            crate.key(int(id)): (crate, crate.index[id])
            for crate in self.crates.values()
            for id in crate.paths.keys() & crate.index.keys()
            if crate.paths[id]["crate_id"] == 0
        }
        self.names: dict[tuple[str, ...], list[str]] = {}
        for name in RELEASED:
            self.export(self.defined[name, "self"], name)

    def export(self, found: tuple[Crate, Json], path: str) -> None:
        crate, item = found
        if "module" not in item["inner"]:
            self.names.setdefault(crate.key(item["id"]), []).append(path)
            return
        for member in crate.items(item["inner"]["module"]["items"]):
            if (use := member["inner"].get("use")) is None:
                self.export((crate, member), f"{path}::{member['name']}")
            elif use["is_glob"]:
                self.export((crate, crate.index[str(use["id"])]), path)
            elif target := self.defined.get(crate.key(use["id"])):
                self.export(target, f"{path}::{use['name']}")


@dataclass
class Speller:
    """Spells rustdoc's types as a client would, with `_` for those that it cannot name."""

    api: Api
    crate: Crate
    this: str = "_"

    def path(self, path: Json) -> str:
        key = self.crate.key(path["id"])
        if key[0] in self.api.crates and key not in self.api.names:
            return "_"
        if key in self.api.names:
            name = self.api.names[key][0]
        elif key[0] in ("core", "alloc", "std"):
            name = f"std::{key[1]}::{key[-1]}"
        else:
            name = f"{FOREIGN_ITEMS.get(key[-1]) or FOREIGN.get(key[0], key[0])}::{key[-1]}"
        match tagged(path["args"] or "none"):
            case "parenthesized", call:
                return name + listed(map(self.type, call["inputs"]), "()") + " -> " + self.type(call["output"])
            case "angle_bracketed", given:
                plain = [it.get("lifetime") or self.type(it["type"]) for it in given["args"]]
                bound = [f"{c['name']} = {self.type(c['binding']['equality']['type'])}" for c in given["constraints"]]
                return name + listed(plain + bound)
        return name

    def bounds(self, bounds: list[Json]) -> str:
        spelled = (self.path(it["trait_bound"]["trait"]) if "trait_bound" in it else it["outlives"] for it in bounds)
        return " + ".join(spelled)

    def type(self, ty: Json | None) -> str:
        match tagged(ty or {"tuple": []}):
            case "resolved_path", path:
                return self.path(path)
            case (("generic" | "primitive"), name):
                return self.this if name == "Self" else name
            case "tuple", parts:
                return listed(map(self.type, parts), "()")
            case "slice", element:
                return f"[{self.type(element)}]"
            case "array", array:
                return f"[{self.type(array['type'])}; {array['len']}]"
            case "borrowed_ref", to:
                return "&" + " ".join(filter(None, [to["lifetime"], "mut" * to["is_mutable"], self.type(to["type"])]))
            case "impl_trait", bounds:
                return f"impl {self.bounds(bounds)}"
            case "dyn_trait", it:
                return f"(dyn {' + '.join(self.path(bound['trait']) for bound in it['traits'])})"
        raise NotImplementedError(ty)

    def parameters(self, *scopes: Json) -> list[str]:
        """The generic parameters, with their bounds."""
        found = {it["name"]: it["kind"].get("type", {}) for scope in scopes for it in scope["params"]}
        bounds = {name: list(kind.get("bounds", [])) for name, kind in found.items() if not kind.get("is_synthetic")}
        for clause in (it["bound_predicate"] for scope in scopes for it in scope["where_predicates"]):
            bounds[clause["type"]["generic"]] += clause["bounds"]
        spelled = (f"{name}: {self.bounds(own)}" if own else name for name, own in bounds.items())
        return sorted(spelled, key=lambda text: not text.startswith("'"))


def is_unnamed(spelled: str) -> bool:
    return bool(re.search(r"(?<![\w'])_\b", spelled))


class Client:
    """Gathers the body of a function for each fact. A `place` is an expression of exactly the type in hand."""

    def __init__(self, api: Api) -> None:
        self.api, self.seen = api, set(api.names)
        self.functions: list[str] = []

    def state(self, body: str, parameters: Iterable[str] = (), arguments: Iterable[str] = (), kind: str = "") -> None:
        signature = f"{kind}fn _{len(self.functions)}{listed(parameters)}{listed(arguments, '()')}"
        self.functions.append(f"{signature} {{ {body} }}")

    def named(self, key: tuple[str, ...]) -> None:
        (crate, item), (name, *aliases) = self.api.defined[key], self.api.names[key]
        spell = Speller(self.api, crate)
        if aliases:
            self.state(" ".join(f"use {alias} as _;" for alias in aliases))
        match tagged(item["inner"]):
            case "function", function:
                self.call(spell, function, name)
            case "constant", constant:
                self.state(f"const _: {spell.type(constant['type'])} = {name};")
            case "type_alias", alias:
                parameters = spell.parameters(alias["generics"])
                self.state(f"let _: {spell.type(alias['type'])} = any::<{name}{listed(parameters)}>();", parameters)
            case (("struct" | "enum"), shape):
                this = name + listed("'static" for _ in shape["generics"]["params"])
                self.functions += [f"const _: fn({this}) -> {this.replace(name, it)} = |it| it;" for it in aliases]
                self.structure(Speller(self.api, crate, this), item, f"any::<{this}>()", name)
            case other, _:
                raise NotImplementedError(other)

    def reach(self, crate: Crate, ty: Json | None, place: str) -> None:
        """Holds the types without a public name that a value of this type leads to."""
        match tagged(ty or "none"):
            case "borrowed_ref", to:
                self.reach(crate, to["type"], f"(*{place})")
            case "slice", element:
                self.reach(crate, element, f"{place}[0]")
            case "tuple", parts:
                for index, part in enumerate(parts):
                    self.reach(crate, part, f"{place}.{index}")
            case "resolved_path", path:
                key = crate.key(path["id"])
                given = (path["args"] or {}).get("angle_bracketed", {}).get("args", [])
                if key[-1] in ("Option", "Result", "Vec"):
                    self.reach(crate, given[0]["type"], f"first(own(&{place}))")
                elif key in self.api.defined and key not in self.seen:
                    self.seen.add(key)
                    home, item = self.api.defined[key]
                    self.structure(Speller(self.api, home), item, place, None)

    def structure(self, spell: Speller, item: Json, place: str, name: str | None) -> None:
        (kind, shape), is_open = tagged(item["inner"]), "non_exhaustive" in item["attrs"]
        if kind == "struct":
            self.fields(spell, shape, place, None if is_open else name)
        elif name:
            self.variants(spell, shape, place, name, is_open)
        traits = []
        for block in (it["inner"]["impl"] for it in spell.crate.items(shape["impls"])):
            if block["trait"] is None:
                self.members(spell, block, place, name)
            elif not (block["blanket_impl"] or block["is_negative"] or block["trait"]["path"] in UNSTABLE_TRAITS):
                traits += self.implementation(spell, block, item)
        self.state(f"fn has(_: &(impl {' + '.join(sorted(traits))})) {{}} has(&{place});")

    def fields(self, spell: Speller, shape: Json, place: str, literal: str | None) -> None:
        kind, lifetimes = shape["kind"], spell.parameters(shape["generics"])
        ids = kind["tuple"] if "tuple" in kind else kind["plain"]["fields"]
        fields = spell.crate.items(ids)
        for field in fields:
            ty, inner = field["inner"]["struct_field"], f"{place}.{field['name']}"
            self.state(f"own::<{spell.type(ty)}>(&{inner});", lifetimes)
            self.reach(spell.crate, ty, inner)
        if literal and len(fields) == len(ids) and not kind.get("plain", {}).get("has_stripped_fields"):
            self.state(f"{literal} {listed((field['name'] + ': any()' for field in fields), '{}')};")

    def variants(self, spell: Speller, shape: Json, place: str, name: str, is_open: bool) -> None:
        arms, variants = [], spell.crate.items(shape["variants"])
        lifetimes = spell.parameters(shape["generics"])
        for variant in variants:
            form, content = tagged(variant["inner"]["variant"]["kind"])
            fields = spell.crate.items(content["fields"] if form == "struct" else content or [])
            given = {it["name"]: f"any::<{spell.type(it['inner']['struct_field'])}>()" for it in fields}
            path = f"{name}::{variant['name']}"
            built = {"plain": "", "tuple": listed(given.values(), "()")}
            self.state(path + built.get(form, listed((f"{k}: {v}" for k, v in given.items()), "{}")) + ";", lifetimes)
            arms.append(f"{path} {{ .. }}")
            for field in fields:
                inner = f"(match {place} {{ {path} {{ {field['name']}: it, .. }} => it, _ => any() }})"
                self.reach(spell.crate, field["inner"]["struct_field"], inner)
        if not is_open:
            self.state(f"match {place} {{ {' | '.join(arms)} => {{}} }}")
        if all(it["inner"]["variant"]["kind"] == "plain" for it in variants):
            numbers = (f"{name}::{it['name']} as usize == {number}" for number, it in enumerate(variants))
            self.state(f"const _: () = assert!({' && '.join(numbers)});")

    def members(self, spell: Speller, block: Json, place: str, name: str | None) -> None:
        spell = Speller(self.api, spell.crate, spell.type(block["for"]))
        for member in spell.crate.items(block["items"]):
            match tagged(member["inner"]):
                case "assoc_const", constant if name:
                    self.state(f"const _: {spell.type(constant['type'])} = {name}::{member['name']};")
                case "function", function if name:
                    self.call(spell, function, f"{name}::{member['name']}", block["generics"])
                case "function", function if any(argument == "self" for argument, _ in function["sig"]["inputs"]):
                    self.call(spell, function, f"own(&{place}).{member['name']}", block["generics"])

    def call(self, spell: Speller, function: Json, callee: str, *scopes: Json) -> None:
        inputs, output, header = function["sig"]["inputs"], function["sig"]["output"], function["header"]
        is_method = callee.startswith("own(")
        types = [spell.type(ty) for _, ty in inputs[is_method:]]
        passed = (f"any::<{ty}>()" if is_unnamed(ty) else f"a{at}" for at, ty in enumerate(types))
        arguments = [f"a{at}: {ty}" for at, ty in enumerate(types) if not is_unnamed(ty)]
        call = callee + listed(passed, "()")
        if "impl_trait" in (output or {}):
            traits = [it["trait_bound"]["trait"] for it in output["impl_trait"] if "trait_bound" in it]
            body = f"fn has(_: impl {' + '.join(map(spell.path, traits))}) {{}} has({call});"
            body = body.replace("= &", "= &'a ").replace("has(_", "has<'a>(_")
        else:
            body = f"std::mem::forget::<{spell.type(output)}>({call});"
        kind = "const " * (header["is_const"] and not is_method) + "unsafe " * header["is_unsafe"]
        self.state(body, spell.parameters(*scopes, function["generics"]), arguments, kind)
        if not any("impl " in ty for ty in types):
            self.reach(spell.crate, output, callee + listed(["any()"] * len(types), "()"))

    def implementation(self, spell: Speller, block: Json, item: Json) -> Iterator[str]:
        """Gives the trait if it is plainly the item's, and else states the implementation."""
        parameters, this = spell.parameters(block["generics"]), spell.type(block["for"])
        trait = Speller(self.api, spell.crate, this).path(block["trait"])
        is_own = block["for"].get("resolved_path", {}).get("id") == item["id"]
        if is_own and "<" not in trait:
            yield trait
        elif not is_unnamed(f"{this} {trait}"):
            names = [parameter.split(":")[0] for parameter in parameters if not parameter.startswith("'")]
            bound = "It: for<'r> " + re.sub("&(?!')", "&'r ", trait)
            has = f"fn has{listed([*parameters, bound])}() {{}}"
            self.state(f"{has} has::{listed([*names, this])}();", parameters)


if __name__ == "__main__":
    client = Client(Api(Path(sys.argv[1])))
    for key in sorted(client.api.names):
        client.named(key)
    print(PRELUDE, *client.functions, sep="\n")
