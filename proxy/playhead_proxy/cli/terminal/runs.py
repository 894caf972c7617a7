from playhead_proxy.cli.show import print_step as print_step
from playhead_proxy.cli.show import print_timeline as print_timeline
