"""The radiomics branch of `ct-hybrid`, alone, with the paper's SVM by default."""

from pylorus.methods.base.ct import Branch, CtMethod, CtSettings
from pylorus.methods.ct_hybrid import RadiomicsSettings, radiomics_branch


class Settings(CtSettings, RadiomicsSettings):
    pass


class CtRadiomics(CtMethod[Settings]):
    name = "ct-radiomics"
    settings_type = Settings

    def branches(self) -> list[Branch]:
        return [radiomics_branch(self.settings, self.setup)]


METHOD = CtRadiomics
