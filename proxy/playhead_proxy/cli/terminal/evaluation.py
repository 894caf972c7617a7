from playhead_proxy.cli.evaluate import print_summary as print_summary
