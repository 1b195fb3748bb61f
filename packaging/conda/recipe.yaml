# rattler-build build --recipe packaging/conda --channel conda-forge --output-dir build/conda
package:
  name: gputare
  # tests/e2e/test_packages.py holds this to src/base/version.hpp.
  version: 0.1.0

source:
  path: ../..

build:
  number: 0
  skip: not linux
  python:
    version_independent: true
  script:
    env:
      # conda-forge has no dygraphs, without which the HTML report has no charts.
      DYGRAPHS: ${{ env.get("GPUTARE_DYGRAPHS_DIR", default="/usr/share/javascript/dygraphs") }}
      MORE_CMAKE_ARGS: ${{ env.get("GPUTARE_CMAKE_ARGS", default="") }}
    content:
      - cmake -S . -B build/conda -G Ninja $CMAKE_ARGS -DBUILD_TESTING=OFF -DGPUTARE_DYGRAPHS_DIR="$DYGRAPHS" $MORE_CMAKE_ARGS
      - cmake --build build/conda --target programs --parallel "$CPU_COUNT"
      - cmake --install build/conda --strip
      # CMake has installed more than a wheel holds, so pip adds only the Python package.
      - $PYTHON -m pip install --no-deps --no-build-isolation --config-settings wheel.cmake=false .

requirements:
  build:
    - ${{ compiler("cxx") }}
    - ${{ compiler("c") }}
    - ${{ stdlib("c") }}
    - cmake >=3.22
    - ninja
    - pkg-config
  host:
    - python
    - pip
    - scikit-build-core >=0.11
    - cpp-expected
    - fmt
    - libboost-headers
    - libfuse3
    - libiconv
    - libmicrohttpd
    - ncurses
    - nlohmann_json
    - pcre2
    - tomlplusplus
  run:
    - python >=3.9
  ignore_run_exports:
    # A release links these two into the programs, which then fit beside whatever versions an environment has.
    from_package: [fmt, tomlplusplus]

tests:
  - python:
      imports: [gputare]
  - script:
      - gputare-sim 1xh100 -- gputare run --fail-on contaminated --lock-clocks 1410 -- gputare-sim work --seconds 0.5

about:
  summary: Says whether to trust a GPU benchmark's result, on NVIDIA and AMD
  license: Apache-2.0
  license_file: LICENSE
