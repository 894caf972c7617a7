from playhead_proxy.cli import main

main()
