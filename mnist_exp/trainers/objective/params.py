"""The one param that an objective does not get. All others are its own."""

from mnist_exp.spec.params import Param
from mnist_exp.spec.rules import Word

PARAMS = {"keep": Param("keep", Word(("best", "last")), None, "The yield that is the score.")}
