// fmt's functions, for a build that links no shared C++ library. Distributions have no static fmt.
#include <fmt/format-inl.h>

#include <tuple>

FMT_BEGIN_NAMESPACE
namespace detail {

// Other files see only the declarations of these templates. Taking their addresses keeps a copy of each here.
[[gnu::used]] const std::tuple kept_for_other_files{
    &locale_ref::get<std::locale>, &dragonbox::to_decimal<double>, &dragonbox::to_decimal<float>};

template auto thousands_sep_impl<char>(locale_ref) -> thousands_sep_result<char>;
template auto decimal_point_impl<char>(locale_ref) -> char;

}  // namespace detail
FMT_END_NAMESPACE
