"""Whether the nuclei that were found fit the slide's stated pixel size.

Size alone settles only gross errors: the network splits nuclei that look too large and merges
those that look too small. So where their size is unusual, a few tiles are read again at twice or
half the scale, to see whether the network is clearly surer of them there.
"""

from dataclasses import dataclass, field

import numpy as np

from pylorus.core.errors import InputError
from pylorus.learn.nuclei.detector import Core, Detector
from pylorus.slides.reader import Slide

# Mean areas in square microns. At the true scale, real fields gave 11 (lymphoid tissue) to 45.
_POSSIBLE_UM2, _USUAL_UM2 = (8, 120), (18, 30)
_FEWEST_NUCLEI = 20
_FEWEST_COMPARED = 30
_SAMPLED_TILES = 4
# By factor, in the centre map's mean height. Small nuclei gain a little even at the true scale.
_CLEARLY_SURER = {2: 0.05, 0.5: 0.02}


@dataclass
class ScaleCheck:
    detector: Detector
    slide: Slide
    _sample: list[Core] = field(default_factory=list)
    _seen: int = 0
    _random: np.random.Generator = field(default_factory=lambda: np.random.default_rng(0))

    def see(self, core: Core) -> None:
        """Keep an even sample of the tiles that have enough nuclei."""
        if len(core.nuclei) >= _FEWEST_COMPARED:
            self._seen += 1
            self._sample.append(core)
            if len(self._sample) > _SAMPLED_TILES:
                self._sample.pop(min(int(self._random.integers(self._seen)), _SAMPLED_TILES))

    def require_plausible(self, count: int, area_um2: float) -> None:
        """Of all the slide's nuclei. A model that learnt from points gives no area to judge by."""
        if count < _FEWEST_NUCLEI or np.isnan(mean := area_um2 / count):
            return
        if not _POSSIBLE_UM2[0] <= mean <= _POSSIBLE_UM2[1]:
            size = "small" if mean < _POSSIBLE_UM2[0] else "large"
            finding = f"would average {mean:.0f} square microns, which is too {size} for nuclei"
        else:
            factor = 2 if mean < _USUAL_UM2[0] else 0.5 if mean > _USUAL_UM2[1] else 1
            if factor == 1 or self.gain(factor) < _CLEARLY_SURER[factor]:
                return
            finding = (
                f"look too {'small' if factor > 1 else 'large'}: the model recognises them clearly "
                f"better with pixels of {self.slide.mpp * factor:.3g} um"
            )
        raise InputError(
            f"With pixels of {self.slide.mpp:.3g} um, the nuclei in {self.slide.path.name} "
            f"{finding}. Give its true pixel size with --mpp (about 0.25 at 40x, 0.5 at 20x), or "
            "in an 'mpp' column if the file states a wrong one. If the size is right, check that "
            "the tissue is viable, in focus and stained with H&E."
        )

    def gain(self, factor: float) -> float:
        """How much surer the network is of the same tissue if pixels are `factor` times larger."""
        stated, other = [np.zeros(0)], [np.zeros(0)]
        for core in self._sample:
            centre = np.median(core.nuclei.centres, axis=0)
            box, found = self.detector.look_again(self.slide, centre, factor)
            low, high = np.maximum(box[:2], core.box[:2]), np.minimum(box[2:], core.box[2:])
            for strengths, nuclei in ((stated, core.nuclei), (other, found)):
                within = ((nuclei.centres >= low) & (nuclei.centres < high)).all(1)
                strengths.append(nuclei.strengths[within])
        before, after = np.concatenate(stated), np.concatenate(other)
        if min(len(before), len(after)) < _FEWEST_COMPARED:
            return 0
        return float(after.mean() - before.mean())
