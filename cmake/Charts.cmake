# The library penstock_charts holds Debian's Chart.js as penstock::embedded::chart_js.
include_guard(GLOBAL)
find_file(CHART_JS chart.min.js PATHS /usr/share/javascript/chart.js REQUIRED)
add_library(penstock_charts STATIC)
penstock_embed(penstock_charts chart_js ${CHART_JS})
