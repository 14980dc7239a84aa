from .bag import Bag as Bag
from .bag import bag_of_words as bag_of_words
from .counts import WordCounts as WordCounts
from .counts import count_words as count_words
from .screen import screen_pairs as screen_pairs
from .siml import siml_correlation as siml_correlation
from .siml import siml_trend as siml_trend
from .tokens import tokenize as tokenize
