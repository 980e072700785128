"""What happens before step 0: choosing terms, and finding the frequencies to start from."""

from skgd._search.choose import choose_before_descent, relearned
from skgd._search.colour import noise_colours
from skgd._search.draft import best_start
from skgd._search.loose_fit import loose_fit
from skgd._search.scale import rescaled, with_first_scale, with_weak_prior
