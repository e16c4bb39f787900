"""The kinds of fact that are extracted from captions. `order` is not one: order hops are derived from timestamps."""

from pydantic import field_validator

from cuegate_assets.config.sections import StrictSettingsBase

ORDER_KIND = "order"
MAX_SUPERFICIAL_FRACTION = 0.2


class Kind(StrictSettingsBase):
    """One kind of fact. `multihop.kinds` takes the name of a built-in one, or a mapping of these fields."""

    name: str
    asks: str  # describes the kind in the generator's prompt
    fewest_frames: int = 1  # minimum number of frames in which the verifier must see the fact
    is_superficial: bool = False  # answerable from one frame; such kinds are capped at 20% of all hops together
    is_quoted: bool = False  # values are copied verbatim, including articles and "not"

    @field_validator("name")
    @classmethod
    def _validate_name(cls, name: str) -> str:
        if name == ORDER_KIND:
            raise ValueError(f"{name!r} is reserved for the order of scenes. Choose another name")
        return name


BUILT_IN_KINDS = {
    kind.name: kind
    for kind in (
        Kind(name="action", asks="what someone does"),
        Kind(name="colour", asks="the colour of something", is_superficial=True),
        Kind(name="direction", asks="which way something moves", fewest_frames=2),
        Kind(
            name="event_order",
            asks='which of two things happens first, with the value "before" or "after"',
            fewest_frames=2,
        ),
        Kind(name="object", asks="what thing is there, or is held or worn"),
        Kind(name="position", asks="where something is"),
        Kind(name="state_change", asks="how something changes, such as opening or filling up", fewest_frames=2),
        Kind(name="text", asks="words on screen", is_superficial=True, is_quoted=True),
    )
}
