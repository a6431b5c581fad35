"""Prints a crate's public API, one item a line, from the pages that `cargo doc` wrote.

CI compares this with the listing in `api/`. A line that is removed or changed is a break.
"""

import argparse
import html
import re
from pathlib import Path

DECLARATION = re.compile(r'<pre class="rust item-decl">(.*?)</pre>', re.DOTALL)
HEADER = re.compile(
    r'<section id="([^"]*)" class="([^"]*)">(?:(?!</section>).)*?'
    r'<h[34] class="code-header">(.*?)</h[34]>',
    re.DOTALL,
)
VARIANT_FIELD = re.compile(r'<span id="variant\.(\w+)\.field\.\w+"[^>]*>(.*?)</code>')
# Sections that repeat what other crates or other pages declare.
INHERITED = re.compile(
    r'<h2 id="(?:blanket-implementations|deref-methods|implementors).*?(?=<h2 id="[a-z-]+-implementations|$)',
    re.DOTALL,
)


def text(markup: str) -> str:
    markup = re.sub(r"<summary.*?</summary>", "", markup, flags=re.DOTALL)
    markup = re.sub(r"</?div[^>]*>", " ", markup)
    words = html.unescape(re.sub(r"<[^>]*>", "", markup)).replace("ⓘ", "").split()
    return " ".join(words).replace("( ", "(").replace(", )", ")").rstrip(",")


def members(page: str) -> list[str]:
    lines = []
    traits = []
    for anchor, classes, markup in HEADER.findall(INHERITED.sub("", page)):
        header = text(markup)
        if plain := re.match(r"impl(?:<[^ ]*>)? (!?\w+) for ", header):
            traits.append(plain[1])
        elif "trait-impl" not in classes and not re.match(r"impl(?!.* for )", header):
            required = anchor.startswith("tymethod")
            lines.append(f"required {header}" if required else header)
    lines += [f"{name} field {text(field)}" for name, field in VARIANT_FIELD.findall(page)]
    unstable = ("Freeze", "UnsafeUnpin", "StructuralPartialEq")
    promised = sorted({t for t in traits if not t.startswith("!") and not t.endswith(unstable)})
    return lines + ([f"is {' + '.join(promised)}"] if promised else [])


def listing(crate: Path) -> list[str]:
    lines = []
    for path in sorted(crate.rglob("*.*.html")):
        page = path.read_text(encoding="utf-8")
        declaration = DECLARATION.search(page)
        if not declaration:
            continue
        name = "::".join([*path.relative_to(crate).parts[:-1], path.name.split(".")[1]])
        lines.append(f"{name}: {text(declaration[1]).split(' {')[0]}")
        lines += [f"{name}: {member}" for member in sorted(members(page))]
    return lines


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("crate", type=Path, help="the crate's folder under target/doc")
    lines = listing(parser.parse_args().crate)
    if not lines:
        parser.error("the folder has no documented item")
    print("\n".join(lines))


if __name__ == "__main__":
    main()
