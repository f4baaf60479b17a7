"""A lesion's measurements in the words of a pathology report."""

from pylorus.report.wording import percent
from pylorus.slides.lesion.measures import (
    AT_MARGIN_MM,
    Measures,
    foci,
    measure_lane,
    subtype_shares,
)
from pylorus.slides.lesion.omissions import strips_named
from pylorus.slides.lesion.specimen import Specimen


def headline(specimen: Specimen, measures: Measures) -> str:
    first = "Margin involved; " if involved_margins(specimen, measures) else ""
    if measures.foci is None and specimen.classes.unclear:
        return f"{first}No class was recognised as tumour"
    if measures.foci is None:
        return f"{first}Incomplete; tumour is not excluded"
    if not measures.foci:
        return f"{first}No tumour was {'predicted' if is_predicted(specimen) else 'annotated'}"
    if not measures.complete:
        first = f"{first}incomplete; at least ".capitalize()
    several = f" in {measures.foci} foci" if measures.foci > 1 else ""
    size = f"{measures.length_mm:.1f} × {measures.width_mm:g} mm"
    return f"{first}{size}{several}, {measures.main_subtype}"


def involved_margins(specimen: Specimen, measures: Measures) -> str:
    """Where tumour reaches a margin, as a clause. Empty if it reaches none."""
    places = []
    for which, end, reached in (
        ("first", 0, measures.reaches_first_strip),
        ("last", -1, measures.reaches_last_strip),
    ):
        if reached:
            places.append(f"the {which} strip (strip {specimen.lanes[end].number})")
    strips = [measure_lane(lane) for lane in specimen.lanes]
    for side in ("left", "right"):
        if numbers := [s["strip"] for s in strips if s[f"{side}_margin_mm"] < AT_MARGIN_MM]:
            places.append(f"the {side} end of {strips_named(numbers)}")
    if numbers := [s["strip"] for s in strips if s["vertical_margin_um"] == 0]:
        places.append(f"the vertical margin of {strips_named(numbers)}")
    return f"tumour reaches {' and '.join(places)}" if places else ""


def margin_statement(specimen: Specimen, measures: Measures) -> str:
    """Empty where there is no tumour to have a margin."""
    if places := involved_margins(specimen, measures):
        return f"Margin involved: {places}."
    if measures.horizontal_margin == "free":
        nearest = min(measures.left_margin_mm or 0, measures.right_margin_mm or 0)
        return (
            f"The horizontal margin is {'predicted to be ' if is_predicted(specimen) else ''}free: "
            "the first and last strips have no tumour, and it is "
            f"{nearest:.1f} mm or more from the ends of the others."
        )
    if measures.foci or not measures.complete:
        return "The horizontal margin cannot be called free: part of the specimen was not assessed."
    return ""


def is_predicted(specimen: Specimen) -> bool:
    return specimen.sections[0].files.tiles is not None


def statements(specimen: Specimen, measures: Measures) -> list[tuple[str, str]]:
    lanes = specimen.lanes
    size = f"{specimen.length:.1f} × {len(lanes) * specimen.interval:g} mm"
    lines = [("Specimen", f"{size}; strips {lanes[0].number} to {lanes[-1].number}")]
    if measures.foci:
        lines += _lesion(specimen, measures)
    for label, name in ("Depth of invasion", "depth_um"), ("Vertical margin", "vertical_margin_um"):
        if getattr(measures, name) is not None:
            lines.append((label, _with_strip(specimen, measures, name, "{:,} µm")))
    return lines


def assumptions(specimen: Specimen) -> str:
    rows = [(lane.number, part.placement) for lane in specimen.lanes for part in lane.parts]
    turned = ", ".join(str(number) for number, row in rows if row.reverse)
    shifted = ", ".join(
        f"{number} by {row.offset_mm:+g} mm" for number, row in rows if row.offset_mm
    )
    order = (
        "as corrected in the layout table" if specimen.corrected else "as they lie on the slides"
    )
    return (
        f"Cut every {specimen.interval:g} mm. Strips are in order {order}, "
        f"all pointing one way{f' (reversed: {turned})' if turned else ''} "
        f"and centred on each other{f' (shifted: {shifted})' if shifted else ''}. "
        "Sizes are those on the glass, with no allowance for shrinkage."
    )


def _lesion(specimen: Specimen, measures: Measures) -> list[tuple[str, str]]:
    first, last = measures.first_strip, measures.last_strip
    shares = subtype_shares(specimen).items()
    lines = [
        (
            "Lesion",
            f"{measures.length_mm:.1f} mm long on one strip × {measures.width_mm:g} mm wide "
            f"({f'strip {first}' if first == last else f'strips {first} to {last}'}); "
            f"area {measures.area_mm2:,.1f} mm²; {measures.extent_mm:.1f} mm from end to end as the "
            "strips are laid out",
        ),
        ("Type", " > ".join(f"{name} ({percent(share)})" for name, share in shares)),
    ]
    if len(sizes := foci(specimen)) > 1:
        largest = "; ".join(f"{length:.1f} × {width:g} mm" for length, width in sizes[:4])
        lines.append(
            (
                f"{len(sizes)} foci",
                f"{largest}{' and smaller' * (len(sizes) > 4)}, each measured as the whole lesion is.",
            )
        )
    left, right = (
        _with_strip(specimen, measures, f"{side}_margin_mm", "{:.1f} mm")
        for side in ("left", "right")
    )
    ends = (
        _end_strip("first", measures.reaches_first_strip),
        _end_strip("last", measures.reaches_last_strip),
    )
    return [
        *lines,
        ("To strip ends", f"left {left}; right {right}"),
        ("End strips", "; ".join(ends)),
    ]


def _with_strip(specimen: Specimen, measures: Measures, name: str, form: str) -> str:
    value = getattr(measures, name)
    number = next(lane.number for lane in specimen.lanes if measure_lane(lane)[name] == value)
    involved = ", INVOLVED" if name.endswith("_mm") and value < AT_MARGIN_MM else ""
    return f"{form.format(value)}{involved} (strip {number})"


def _end_strip(which: str, reached: bool | None) -> str:
    state = {True: "INVOLVED", False: "free of tumour", None: "not assessed"}[reached]
    return f"{which} strip {state}"
