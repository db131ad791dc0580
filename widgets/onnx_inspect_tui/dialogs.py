"""Questions to the user. A dialog reads its keys from the keyboard, so none can overtake it."""

import shlex
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Generic, TypeVar

from rich.text import Text
from textual.app import ComposeResult
from textual.containers import Vertical
from textual.content import Content
from textual.events import Key
from textual.screen import ModalScreen
from textual.suggester import Suggester
from textual.widgets import Input, Label
from textual.widgets.input import Selection

from onnx_inspect.errors import InspectError
from onnx_inspect.text import printable
from onnx_inspect_tui.keyboard import Keyboard
from onnx_inspect_tui.panes.rows import Rows
from onnx_inspect_tui.style import fit, styled

T = TypeVar("T", covariant=True)
Answers = dict[tuple[str, str], str]  # By the title of a form and the label of its field.


class Dismissed(Exception):
    """The user left a dialog, which ends the command that opened it."""


@dataclass(frozen=True)
class Choice(Generic[T]):
    """Typing filters by `label` and `note`, and by `aliases`, which are not shown."""

    value: T
    label: str
    note: str = ""
    aliases: str = ""


class Dialog(ModalScreen[None]):
    AUTO_FOCUS = "Input"
    keys = "enter accepts · esc cancels"

    def __init__(self, title: str, hint: str = "") -> None:
        super().__init__()
        self._title = title
        self.hint = Label(Content("\n".join(map(printable, hint.splitlines()))), classes="hint")
        self.hint.display = bool(hint)
        self.complaint = Label(classes="complaint")
        self.complaint.display = False

    def compose(self) -> ComposeResult:
        with Vertical() as box:
            box.border_title = Content(printable(self._title))
            box.border_subtitle = self.keys
            yield from self.fields()
            yield self.hint
            yield self.complaint

    def fields(self) -> ComposeResult:
        raise NotImplementedError

    def recall(self, memory: Answers) -> None:
        """Start from the last answers, before it is shown."""

    def remember(self, memory: Answers) -> None:
        """Its answers were accepted."""

    def move(self, distance: int) -> None:
        """Up or down its fields or choices."""

    def edited(self) -> None:
        """A key may have changed the text."""

    def complain(self, words: str) -> None:
        self.complaint.update(Content(printable(words)))
        self.complaint.display = True

    async def converse(self, keyboard: Keyboard) -> None:
        """Handle keys up to the next `enter`."""
        moves = {"up": -1, "shift+tab": -1, "down": 1, "tab": 1, "pageup": -10, "pagedown": 10}
        while (key := await keyboard.next()).key != "enter":
            if key.key in ("escape", "ctrl+c", "ctrl+q"):
                raise Dismissed
            if key.key in moves:
                self.move(moves[key.key])
            else:
                await self._edit(key)
                self.edited()

    async def _edit(self, key: Key) -> None:
        if not isinstance(field := self.focused, Input):
            return
        if key.is_printable and key.character:
            field.replace(key.character, *field.selection)
        elif key.key == "right" and field.suggester and _is_at_end(field):
            # The suggestion that is drawn comes from a worker, which keys typed ahead outrun.
            field.value = await field.suggester.get_suggestion(field.value) or field.value
            field.action_end()
        elif (bound := self.active_bindings.get(key.key)) and bound.node is field:
            await field.run_action(bound.binding.action)


def _is_at_end(field: Input) -> bool:
    return field.cursor_at_end and field.selection.is_empty


@dataclass(frozen=True)
class Field:
    """A suggestion starts out selected, so that typing replaces it.

    The last answer comes back as a suggestion, in place of a default or of no text at all. Any
    other text tells how things stand now, and so stays.
    """

    text: str = ""
    example: str = ""
    is_suggestion: bool = False
    is_default: bool = False
    completes: Suggester | None = None

    def recalling(self, answer: str | None) -> "Field":
        if answer and (self.is_default or not (self.text or self.is_suggestion)):
            return replace(self, text=answer, is_suggestion=True)
        return replace(self, is_suggestion=self.is_suggestion or self.is_default)

    def widget(self) -> Input:
        widget = Input(
            printable(self.text), printable(self.example), select_on_focus=False, compact=True
        )
        widget.cursor_blink, widget.suggester = False, self.completes
        return widget


def words_of(text: str) -> list[str]:
    """Split as a shell does, so that a name with a space can go in quotes. A backslash stays."""
    words = shlex.shlex(text, posix=True)
    words.whitespace_split, words.commenters, words.escape = True, "", ""
    try:
        return list(words)
    except ValueError as error:
        raise InspectError(f"cannot read {text}: {str(error).lower()}") from None


class Form(Dialog):
    """Lines of text, by their labels. `enter` accepts them all."""

    def __init__(self, title: str, fields: Mapping[str, Field], hint: str = "") -> None:
        super().__init__(title, hint)
        self._fields = fields
        self._inputs = {label: field.widget() for label, field in fields.items()}
        if any(field.completes for field in fields.values()):
            self.keys = f"→ completes · {self.keys}"

    def recall(self, memory: Answers) -> None:
        self._fields = {
            label: field.recalling(memory.get((self._title, label)))
            for label, field in self._fields.items()
        }
        self._inputs = {label: field.widget() for label, field in self._fields.items()}

    def remember(self, memory: Answers) -> None:
        for label, answer in zip(self._fields, self.answers, strict=True):
            memory[self._title, label] = answer

    @property
    def answers(self) -> list[str]:
        return [field.value.strip() for field in self._inputs.values()]

    def fields(self) -> ComposeResult:
        for label, field in self._inputs.items():
            if label:
                yield Label(Content(printable(label)))
            yield field

    def on_mount(self) -> None:
        for label, field in self._inputs.items():
            end = len(field.value)
            field.selection = Selection(0 if self._fields[label].is_suggestion else end, end)
        self.set_focus(next(iter(self._inputs.values())))

    def move(self, distance: int) -> None:
        (self.focus_next if distance > 0 else self.focus_previous)()


class Picker(Dialog, Generic[T]):
    """A list that narrows to the choices which hold every word typed."""

    def __init__(self, title: str, choices: Sequence[Choice[T]], hint: str = "") -> None:
        super().__init__(title, hint)
        self._choices = [(f"{c.label} {c.note} {c.aliases}".lower(), c) for c in choices]
        self._field, self._list = Field(example="type to narrow").widget(), _Choices(choices)
        self._typed = ""

    @property
    def matches(self) -> Sequence[Choice[T]]:
        return self._list.choices

    @property
    def chosen(self) -> Choice[T] | None:
        return self.matches[self._list.cursor or 0] if self.matches else None

    @property
    def typed(self) -> str:
        return self._field.value.strip()

    def fields(self) -> ComposeResult:
        yield self._field
        yield self._list

    def on_mount(self) -> None:
        self.set_focus(self._field)
        self._list.styles.height = max(min(len(self._choices), self.app.size.height // 2), 1)

    def on_input_changed(self) -> None:  # By a paste.
        self.edited()

    def move(self, distance: int) -> None:
        self._list.move(distance)
        self._list.redraw()

    def edited(self) -> None:
        if (typed := self.typed.lower()) == self._typed:
            return self._list.redraw()  # It may have been clicked.
        self._typed, found = typed, self._choices
        for word in typed.split():
            found = [entry for entry in found if word in entry[0]]
        ranked = sorted((choice for _, choice in found), key=_rank(typed))
        self.complaint.display = False
        return self._list.offer(ranked)


def _rank(typed: str) -> Callable[[Choice[T]], int]:
    """An exact label comes first, then a label that starts so or a note with that word."""
    return lambda c: (
        0
        if typed == c.label.lower()
        else 1
        if typed in c.note.lower().split() or c.label.lower().startswith(typed)
        else 2
    )


class _Choices(Rows, Generic[T], can_focus=False):
    def __init__(self, choices: Sequence[Choice[T]]) -> None:
        super().__init__()
        self.choices, self.cursor = choices, 0
        self._label_width = max((len(choice.label) for choice in choices), default=0)
        self._note_width = max((len(choice.note) for choice in choices), default=0)

    @property
    def count(self) -> int:
        return len(self.choices)

    def offer(self, choices: Sequence[Choice[T]]) -> None:
        self.choices = choices
        self.point_at(0)
        self.redraw()

    def row(self, index: int) -> Text:
        choice, room = self.choices[index], self.line_width - 2
        width = min(self._note_width, max(room - self._label_width, room * 2 // 5))
        label = fit(choice.label, room - width, keep_end=" " not in choice.label)
        return styled(label, " ", (fit(choice.note, width), "type"))
