// The standard's cases that Troupe does not pass. The runner fails if one of them has another
// outcome than is stated here, and if a case that is not here fails.
#ifndef TROUPE_TEST_GRAPH_FORMATS_ONNX_UNMET_CASES_H_
#define TROUPE_TEST_GRAPH_FORMATS_ONNX_UNMET_CASES_H_

#include <string_view>

namespace troupe::test {

struct UnmetCase {
  std::string_view name;
  // Words in the error; "differs" if the model runs and gives other numbers.
  std::string_view words;
};

inline constexpr UnmetCase kUnmetCases[] = {
    // Disputed upstream. Later releases of these cases expect Troupe's numbers.
    {"maxunpool_export_with_output_shape", "differs"},
    {"resize_downsample_scales_cubic_align_corners", "differs"},
    {"resize_downsample_scales_linear_align_corners", "differs"},

    // The case's input contradicts the shape that its model states.
    {"castlike_BFLOAT16_to_FLOAT", "input 'like'"},
    {"castlike_BFLOAT16_to_FLOAT_expanded", "input 'like'"},
    {"castlike_FLOAT_to_BFLOAT16", "input 'like'"},
    {"castlike_FLOAT_to_BFLOAT16_expanded", "input 'like'"},

    // They expect NumPy's random numbers.
    {"bernoulli", "differs"},
    {"bernoulli_double", "differs"},
    {"bernoulli_double_expanded", "differs"},
    {"bernoulli_expanded", "differs"},
    {"bernoulli_seed", "differs"},
    {"bernoulli_seed_expanded", "differs"},

    // Training.
    {"adagrad", "Adagrad"},
    {"adagrad_multiple", "Adagrad"},
    {"adam", "Adam"},
    {"adam_multiple", "Adam"},
    {"batchnorm_epsilon_training_mode", "training is not supported"},
    {"batchnorm_example_training_mode", "training is not supported"},
    {"momentum", "Momentum"},
    {"momentum_multiple", "Momentum"},
    {"nesterov_momentum", "Momentum"},
    {"training_dropout", "training_mode is not"},
    {"training_dropout_default", "training_mode is not"},
    {"training_dropout_default_mask", "training_mode is not"},
    {"training_dropout_mask", "training_mode is not"},
    {"training_dropout_zero_ratio", "training_mode is not"},
    {"training_dropout_zero_ratio_mask", "training_mode is not"},

    // Text, which is a job for a stage.
    {"cast_FLOAT_to_STRING", "Cast"},
    {"cast_STRING_to_FLOAT", "Cast"},
    {"castlike_FLOAT_to_STRING", "Cast"},
    {"castlike_FLOAT_to_STRING_expanded", "Cast"},
    {"castlike_STRING_to_FLOAT", "Cast"},
    {"castlike_STRING_to_FLOAT_expanded", "Cast"},
    {"strnormalizer_export_monday_casesensintive_lower", "StringNormalizer"},
    {"strnormalizer_export_monday_casesensintive_nochangecase", "StringNormalizer"},
    {"strnormalizer_export_monday_casesensintive_upper", "StringNormalizer"},
    {"strnormalizer_export_monday_empty_output", "StringNormalizer"},
    {"strnormalizer_export_monday_insensintive_upper_twodim", "StringNormalizer"},
    {"strnormalizer_nostopwords_nochangecase", "StringNormalizer"},
    {"tfidfvectorizer_tf_batch_onlybigrams_skip0", "TfIdfVectorizer"},
    {"tfidfvectorizer_tf_batch_onlybigrams_skip5", "TfIdfVectorizer"},
    {"tfidfvectorizer_tf_batch_uniandbigrams_skip5", "TfIdfVectorizer"},
    {"tfidfvectorizer_tf_only_bigrams_skip0", "TfIdfVectorizer"},
    {"tfidfvectorizer_tf_onlybigrams_levelempty", "TfIdfVectorizer"},
    {"tfidfvectorizer_tf_onlybigrams_skip5", "TfIdfVectorizer"},
    {"tfidfvectorizer_tf_uniandbigrams_skip5", "TfIdfVectorizer"},

    // Sequences and optionals.
    {"identity_opt", "optionals"},
    {"identity_sequence", "sequences"},
    {"if_opt", "Optional"},
    {"if_seq", "Sequence"},
    {"loop13_seq", "Sequence"},
    {"loop16_seq_none", "Sequence"},
    {"optional_get_element", "Optional"},
    {"optional_get_element_sequence", "Optional"},
    {"optional_has_element", "Optional"},
    {"optional_has_element_empty", "Optional"},
    {"sequence_insert_at_back", "Sequence"},
    {"sequence_insert_at_front", "Sequence"},
    {"sequence_map_add_1_sequence_1_tensor", "Sequence"},
    {"sequence_map_add_1_sequence_1_tensor_expanded", "Sequence"},
    {"sequence_map_add_2_sequences", "Sequence"},
    {"sequence_map_add_2_sequences_expanded", "Sequence"},
    {"sequence_map_extract_shapes", "Sequence"},
    {"sequence_map_extract_shapes_expanded", "Sequence"},
    {"sequence_map_identity_1_sequence", "Sequence"},
    {"sequence_map_identity_1_sequence_1_tensor", "Sequence"},
    {"sequence_map_identity_1_sequence_1_tensor_expanded", "Sequence"},
    {"sequence_map_identity_1_sequence_expanded", "Sequence"},
    {"sequence_map_identity_2_sequences", "Sequence"},
    {"sequence_map_identity_2_sequences_expanded", "Sequence"},
};

}  // namespace troupe::test

#endif  // TROUPE_TEST_GRAPH_FORMATS_ONNX_UNMET_CASES_H_
