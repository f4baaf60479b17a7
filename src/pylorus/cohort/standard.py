"""The columns that any paper describes. Others may name a patient, so they appear only if chosen."""

import re

from pylorus.cohort.roles import header_key

_STANDARD = re.compile(
    r"age(at(diagnosis|surgery|index)|(in)?years?|\(\w+\))?|(diagnosis|patient)age|sex|gender|"
    r"(ajcc|uicc|tnm|clinical|pathologic(al)?|tumou?r|overall|y?[pc])*stage|"
    r"(ajcc)?(pathologic|clinical|y?[pc])?[tnm](stage|category)?|(tumou?r|histologic(al)?)?grade|"
    r"lauren(class|classification|type)?|histology|site|scanner|"
    r"年龄|年齢|나이|性别|性別|성별|分期|병기"
)


def is_standard(heading: str) -> bool:
    return bool(_STANDARD.fullmatch(header_key(heading)))
