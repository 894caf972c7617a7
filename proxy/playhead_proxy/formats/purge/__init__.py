"""Takes one value out of recorded steps, and changes nothing else.

The redactor cannot do this: it would also apply all of today's rules to runs that were stored under other ones. Only
the placeholder is the redactor's, so that a replay in which the value is declared secret still matches.
"""

from playhead_proxy.formats.purge.editing import Purger

__all__ = ["Purger"]
