"""docs/api.md lists every public name, and no other.

Names stand in the first cells of its tables. One that starts with `.` or `::` is a member of the latest one
that does not. Overloads share an entry; constructors, operators and enumerators need none.
"""

import re

import pytest
from blocks import ROOT

import plait


def listed(part):
    page = (ROOT / "docs/api.md").read_text()
    text = page.split(f"\n## {part}\n")[1].split("\n## ")[0]
    names, owner = set(), None
    for cell in re.findall(r"^\|([^|]*)\|", text, re.MULTILINE):
        for member, name in re.findall(r"`(\.|::)?([\w:]+)[^`]*`", cell):
            owner = owner if member else name.replace("::", ".")
            names.add(f"{owner}.{name}" if member else owner)
    return names


def without(pattern, text, replacement=""):
    """Removes nested brackets too, from the inside out."""
    while (shorter := re.sub(pattern, replacement, text)) != text:
        text = shorter
    return text


def name_of(declaration, owner):
    """The function, alias or constant that it declares, if any. `@` stands for a list in parentheses."""
    if re.search(r"\b(operator|friend)\b|~", declaration):
        return None
    found = re.search(r"using (\w+) =|constexpr .*\b(k\w+) =|^[^=]*?(\w+)@", declaration)
    name = found and found[found.lastindex]
    return None if name == owner else name


def declared(header):
    """The types, aliases, constants, functions and public methods of a header, without `plait::`."""
    text = re.sub(r'//.*|"[^"\n]*"|^#.*', "", header, flags=re.MULTILINE)
    text = " ".join(without(r"\([^()]*\)", text, "@").split())
    # Each scope is its name, and whether what follows in it is public. Bodies and initialisers have no name.
    scopes = [["", True]]
    for declaration, end in re.findall(r"([^{};]*)([{};])", text):
        declaration = without(r"<[^<>]*>", declaration)
        for access in re.findall(r"\b(public|protected|private):", declaration):
            scopes[-1][1] = access == "public"
        owner, is_public = scopes[-1][0], all(is_public for _, is_public in scopes)
        scope = end == "{" and re.search(
            r"(namespace|enum class|class|struct) (?:PLAIT_API )?([\w:]+)", declaration
        )
        kind, name = scope.groups() if scope else (None, name_of(declaration, owner))
        if name and is_public and kind != "namespace":
            yield (
                ".".join([*(outer for outer, _ in scopes[1:]), name])
                .replace("::", ".")
                .removeprefix("plait.")
            )
        if end == "{":
            scopes.append([name, kind in ("namespace", "struct")])
        elif end == "}":
            scopes.pop()


def python_names():
    """The classes, functions, methods and properties, and then the attributes, which may be listed."""
    required, optional = set(plait.__all__), set()
    for name in plait.__all__:
        bases = getattr(getattr(plait, name), "__mro__", ())
        for base in (base for base in bases if base.__module__.startswith("plait")):
            for member, value in vars(base).items():
                if hasattr(value, "__get__") and not member.startswith("_"):
                    required.add(f"{name}.{member}")
            initialiser = getattr(base.__init__, "__code__", None)
            attributes = [*getattr(base, "__annotations__", ()), *getattr(initialiser, "co_names", ())]
            optional |= {f"{name}.{attribute}" for attribute in attributes}
    return required, optional


def compare(names, required, optional=frozenset()):
    missing, stale = sorted(required - names), sorted(names - required - optional)
    if missing or stale:
        pytest.fail(f"docs/api.md lacks {missing}, and lists {stale}, which do not exist", pytrace=False)


def test_cpp():
    headers = ROOT.glob("include/plait/**/*.hpp")
    compare(listed("C++"), {name for header in headers for name in declared(header.read_text())})


def test_python():
    compare(listed("Python"), *python_names())


def test_declarations_are_read():
    header = """
        namespace plait::inner {
        class Forward;
        enum class Kind : int { kOne };
        inline constexpr int kLimit = 1;
        template <class T>
        T Free(T x = {}) { return Call(x); }  // Comment()
        class PLAIT_API Thing : public Base {
          void Hidden();
         public:
          explicit Thing(int x) : x_(x) {}
          using Job = void (*)(int);
          struct Part { std::function<void(int)> field{}; int (*pointer)(int) = Null(); int Size() const; };
          virtual std::vector<int> Method(const Options& options = {}) const = 0;
          bool operator==(const Thing&) const = default;
         private:
          struct Secret { void Hidden(); };
        };
        }
    """
    names = "Kind kLimit Free Thing Thing.Job Thing.Part Thing.Part.Size Thing.Method"
    assert list(declared(header)) == [f"inner.{name}" for name in names.split()]
