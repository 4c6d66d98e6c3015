"""From stats files to the page of `proteus-py report`."""
