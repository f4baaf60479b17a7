"""The deep branch of `ct-hybrid`, alone."""

from pylorus.learn.ct.transformers import TransformerSettings
from pylorus.methods.base.ct import Branch, CtMethod, CtSettings
from pylorus.methods.ct_hybrid import transformer_branch


class Settings(CtSettings, TransformerSettings):
    pass


class CtVit(CtMethod[Settings]):
    name = "ct-vit"
    settings_type = Settings

    def branches(self) -> list[Branch]:
        return [transformer_branch(self.settings, self.setup)]


METHOD = CtVit
