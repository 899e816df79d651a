-- Hive's WITH CUBE on TPC-DS. examples/hive_cube runs this in a folder of generated data.

create external table store_sales stored as parquet location 'store_sales.parquet';
create external table item stored as parquet location 'item.parquet';
create external table customer stored as parquet location 'customer.parquet';
create external table date_dim stored as parquet location 'date_dim.parquet';
create external table customer_demographics stored as parquet location 'customer_demographics.parquet';
create external table promotion stored as parquet location 'promotion.parquet';
create external table household_demographics stored as parquet location 'household_demographics.parquet';
create external table store stored as parquet location 'store.parquet';
create external table time_dim stored as parquet location 'time_dim.parquet';

-- 2452276 is the key of 1 January 2002.
create table store_sales_2002_plus as select * from store_sales where ss_sold_date_sk >= 2452276;
select count(*) from store_sales_2002_plus;

-- Nine keys make 512 cuboids.
create table store_sales_cube as
select sum(ss_ext_sales_price) as sum_extended_price, sum(ss_sales_price) as sum_sales_price,
       sum(ss_net_profit) as sum_net_profit, sum(ss_wholesale_cost) as sum_wholesale_cost,
       sum(ss_coupon_amt) as sum_coupon_amt, sum(ss_list_price) as sum_list_price,
       d_year, d_qoy, d_moy, d_date, s_store_id, s_store_name,
       cd_gender, cd_marital_status, cd_education_status, grouping__id
from store_sales_2002_plus
  join item on ss_item_sk = i_item_sk
  join customer on ss_customer_sk = c_customer_sk
  join date_dim on ss_sold_date_sk = d_date_sk
  join customer_demographics on ss_cdemo_sk = cd_demo_sk
  join promotion on ss_promo_sk = p_promo_sk
  join household_demographics on ss_hdemo_sk = hd_demo_sk
  join store on ss_store_sk = s_store_sk
  join time_dim on ss_sold_time_sk = t_time_sk
group by d_year, d_qoy, d_moy, d_date, s_store_id, s_store_name,
         cd_gender, cd_marital_status, cd_education_status
with cube;
select count(*) from store_sales_cube;

-- The first key is the lowest bit of grouping__id, so this is by gender alone.
select cd_gender, sum_sales_price from store_sales_cube where `grouping__id` = conv("001000000", 2, 10);

-- By quarter, from the cube.
select d_year, d_qoy, sum(sum_sales_price) from store_sales_cube
where `grouping__id` = conv("000000011", 2, 10) group by d_year, d_qoy order by 1, 2;

-- By quarter, with one of the cube's eight joins. Some foreign keys are NULL, so the other seven leave
-- out rows that this query counts: its totals are larger, and it is answered from the files.
select d_year, d_qoy, sum(ss_sales_price) from store_sales_2002_plus
join date_dim on ss_sold_date_sk = d_date_sk group by d_year, d_qoy order by 1, 2;

-- By quarter, for married customers.
select d_year, d_qoy, cd_marital_status, sum_sales_price from store_sales_cube
where `grouping__id` = conv("010000011", 2, 10) and cd_marital_status = "M";
